"""Flags that several commands share."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from faceyolo.cli.parser import Parser, within
from faceyolo.files import user_path

if TYPE_CHECKING:
    from faceyolo.inference.detector import FaceDetector


def add_data_argument(parser: Parser) -> None:
    parser.add_argument("data", help="a data YAML, a data set folder such as WIDER's, or one label list")


def add_folder_flags(parser: Parser, project: str) -> None:
    add = parser.add_argument
    add("--project", type=user_path, default=project, help="the folder that holds results (default: %(default)s)")
    add("--name", default="exp", help="this run's folder there, numbered if it exists (default: %(default)s)")


def add_model_flags(parser: Parser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--weights", help="a checkpoint or an ONNX file from export.py (default: the shipped model)")
    add("--img-size", type=within(int, 0), default=640, help="long side; 0 is the picture's own (default: %(default)s)")
    add("--iou-thres", type=within(float, 0, 1), help="overlap at which NMS drops a box (default: the model's own)")
    add("--augment", action="store_true", help="pool the scales 1, 0.83 mirrored and 0.67")
    add("--device", help="cpu, or a GPU such as 0 (default: the first GPU, if any)")
    add("--backend", choices=["auto", "onnx", "torch"], default="auto", help="auto: ONNX Runtime on a CPU")


def open_detector(args: Namespace, **options: Any) -> "FaceDetector":
    """The detector that `add_model_flags` describes, with the command's own `options`."""
    from faceyolo.inference.detector import FaceDetector

    chosen = {name: getattr(args, name) for name in ("img_size", "augment", "device", "backend")}
    return FaceDetector(args.weights or None, iou=args.iou_thres, **chosen, **options)
