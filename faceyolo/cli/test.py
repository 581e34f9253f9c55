"""Detect faces in the WIDER FACE validation images, and write a prediction file for each."""

import argparse
import shlex
import sys
from pathlib import Path

from faceyolo.cli.parser import Parser, within


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--weights", help="a checkpoint or an ONNX file from export.py (default: the shipped model)")
    add(
        "--dataset-folder",
        type=Path,
        default="data/widerface",
        help="the WIDER FACE folder, its WIDER_val or that one's images folder (default: %(default)s)",
    )
    add("--folder-pict", type=Path, help="lines of event/name.jpg; only needed when all images lie in one folder")
    add(
        "--save-folder",
        type=Path,
        default="widerface_evaluate/widerface_txt",
        help="where the predictions go; an earlier test's are replaced (default: %(default)s)",
    )
    add("--img-size", type=within(int, 0), default=640, help="long side; 0 is the image's own (default: %(default)s)")
    add("--conf-thres", type=within(float, 0, 1), default=0.02, help="lowest score kept (default: %(default)s)")
    add("--iou-thres", type=within(float, 0, 1), help="overlap for NMS (default: the model's; 0.5 for yolov5-face)")
    add("--nms", action=argparse.BooleanOptionalAction, help="suppress overlapping boxes (default: as the model says)")
    add("--augment", action="store_true", help="pool the scales 1, 0.83 mirrored and 0.67")
    add("--tile", type=within(int, 0), help="also search each image at its own size, in tiles of this many pixels")
    add("--device", help="cpu, or a GPU such as 0 (default: the first GPU if there is one)")
    add("--backend", choices=["auto", "onnx", "torch"], default="auto", help="auto: ONNX Runtime on a CPU")
    for flag in ("--update", "--classes", "--agnostic-nms"):
        parser.refuse(flag, "it has no effect on a WIDER FACE test; leave it out")
    for flag in ("--project", "--name", "--exist-ok"):
        parser.refuse(flag, "name the output folder with --save_folder")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from faceyolo.evaluation.prediction_files import prediction_rows, write_prediction
    from faceyolo.images import read_image
    from faceyolo.inference.detector import FaceDetector
    from faceyolo.inference.wider_files import claim_prediction_folder, find_images

    images = find_images(args.dataset_folder.expanduser(), args.folder_pict and args.folder_pict.expanduser())
    detector = FaceDetector(
        args.weights,
        img_size=args.img_size,
        conf=args.conf_thres,
        iou=args.iou_thres,
        device=args.device,
        backend=args.backend,
        augment=args.augment,
        tile=args.tile,
        nms=args.nms,
    )
    folder = args.save_folder.expanduser()
    claim_prediction_folder(folder, images)
    written = 0
    detections = detector.map(images, load=lambda name: read_image(images[name]))
    for name, _, faces, error in tqdm(detections, total=len(images), unit="image", disable=None):
        if faces is None:
            tqdm.write(f"skipped: {error}", file=sys.stderr)
        else:
            write_prediction(folder, name, prediction_rows(faces))
            written += 1
    print(f"Wrote predictions for {written:,} of {len(images):,} images to {folder}")
    print(f"Score them with: faceyolo evaluate --pred {shlex.quote(str(folder))}")
    return int(written < len(images))
