"""Write a checkpoint as an ONNX file, optionally in int8, and check it against PyTorch on a photo."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from faceyolo import resources
from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError
from faceyolo.files import user_path

if TYPE_CHECKING:
    from onnx import ModelProto

    from faceyolo.data.records import Dataset
    from faceyolo.models.network import Network

DEFAULT_SIZE = 640


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--weights", type=user_path, required=True, help="a checkpoint of faceyolo or yolov5-face")
    add("--img-size", nargs="+", type=within(int, 1, 4096), metavar="SIDE", help="height and width (default: 640 640)")
    add("--batch-size", type=within(int, 1, 256), default=1, help="pictures in a static file's input (default: 1)")
    add("--dynamic", action="store_true", help="accept any batch and size")
    add("--fast", action="store_true", help="FaceDetector's own layout, of any size, instead of yolov5-face's")
    add("--int8", action="store_true", help="quantise, and report the accuracy that it cost; needs --data")
    add("--data", help="a data YAML or WIDER FACE folder: training images calibrate, validation images score")
    add("--output", type=user_path, help="the file to write (default: NAME[-fast][-int8].onnx beside the weights)")
    for flag in ("--onnx2pb", "--onnx2trt", "--fp16-trt"):
        parser.refuse(flag, "give the ONNX file to that runtime's own converter")
    parser.refuse("--onnx-infer", "every export is run and compared with PyTorch")


def run(args: argparse.Namespace) -> None:
    if args.int8 != bool(args.data):
        raise InputError("--int8 and --data go together: quantising needs training images to calibrate on")
    if args.fast and args.batch_size > 1:
        raise InputError("the --fast layout takes one picture at a time; leave out --batch_size")
    weights = resources.find(args.weights, "weights", ".pt")
    name = f"{args.weights.name.removesuffix('.pt')}{'-fast' * args.fast}{'-int8' * args.int8}.onnx"
    target = args.output or args.weights.with_name(name)
    if target.suffix.lower() != ".onnx":
        raise InputError(f"--output must name a file that ends in .onnx, not {target}")

    from faceyolo.data.dataset import load_dataset
    from faceyolo.inference import exporting
    from faceyolo.inference.conversion import convert
    from faceyolo.models.checkpoint import load_checkpoint

    exporting.check_target(target, weights, args.fast)
    network = load_checkpoint(weights).network
    dataset = load_dataset(args.data, single_class=network.config.nc == 1) if args.int8 else None
    shape = (args.batch_size, *_input_size(args.img_size, network))
    converted = convert(network, args.fast, None if args.dynamic or args.fast else shape)
    exact = exporting.checked_fast(converted, network) if args.fast else converted
    if dataset is None:
        exporting.save(exact, target)
        print(f"Wrote {target}, which equals PyTorch on a photo")
        return
    images = exporting.calibration_images(dataset)
    exporting.save(exporting.to_int8(converted, network, images, shape, args.fast), target)
    print(f"Wrote {target}, calibrated on training images", flush=True)
    _report_cost(exact, target, dataset, max(shape[1:]))


def _input_size(sides: list[int] | None, network: "Network") -> tuple[int, int]:
    from faceyolo.geometry import round_up

    fixed = network.config.input_size
    sides = sides or [fixed or DEFAULT_SIZE]
    if len(sides) > 2:
        raise InputError("--img_size takes a height and a width, or one number for both")
    if fixed and set(sides) != {fixed}:
        raise InputError(f"this network accepts only {fixed} x {fixed} pixels; leave out --img_size")
    height, width = (fixed or round_up(side, network.stride) for side in (sides[0], sides[-1]))
    if (height, width) != (sides[0], sides[-1]):
        print(f"Using {height} x {width}, since the sides must be multiples of {network.stride}")
    return height, width


def _report_cost(exact: "ModelProto", quantised: Path, dataset: "Dataset", img_size: int) -> None:
    from faceyolo.inference.exporting import accuracy, save

    if not dataset.val:
        print("--data has no validation images, so the accuracy that int8 cost is unknown")
        return
    with TemporaryDirectory() as folder:
        save(exact, path := Path(folder) / "float.onnx")
        before, after = (accuracy(file, dataset, img_size) for file in (path, quantised))
    print(f"{f'On {len(dataset.val):,} validation images':<32}{'float':>8}{'int8':>8}{'change':>8}")
    for name in before:
        print(f"{name:<32}{before[name]:8.2f}{after[name]:8.2f}{after[name] - before[name]:+8.2f}")
