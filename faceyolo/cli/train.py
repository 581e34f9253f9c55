"""Train a face detector. Where a flag has no default here, the model's recipe supplies it."""

import argparse

from faceyolo.cli.console import printing_log
from faceyolo.cli.parser import Parser, within

UNSUPPORTED = {
    "--bucket": "copy the run's folder with your cloud's own tool",
    "--log-imgs": "pictures of the first batches are always saved in the run's folder",
    "--log-artifacts": "weights and results are always saved in the run's folder",
    "--image-weights": "--hyp hyp.fast draws images by their faces; see crowd_power",
    "--evolve": "compare short runs made with --steps and --set key=value",
    "--local-rank": "start several processes with --device 0,1 or with torchrun",
}


def add_arguments(parser: Parser) -> None:
    parser.argument_default = argparse.SUPPRESS  # --resume must know which flags were given
    for flag, advice in UNSUPPORTED.items():
        parser.refuse(flag, advice)

    add = parser.add_argument_group("what to train").add_argument
    add("--data", help="a data YAML or a WIDER FACE folder (default: data/widerface.yaml)")
    add("--cfg", help="a model YAML or name, such as faceyolo-n (default: that of --weights, else yolov5s)")
    add("--weights", help="a checkpoint to start from: ours, yolov5-face's or COCO YOLOv5's (default: from scratch)")
    add("--backbone", metavar="WEIGHTS", help="a checkpoint to take only the backbone from")
    add("--hyp", help="a recipe YAML, hyp.fast or hyp.scratch (default: the model's own)")
    add("--set", nargs="+", action="extend", metavar="KEY=VALUE", help="change the recipe or model: assigner=atss")
    add("--single-cls", action="store_true", help="treat all classes as one")

    add = parser.add_argument_group("for how long").add_argument
    add("--epochs", type=within(int, 1), help="fit the whole schedule into this many epochs (default: the recipe's)")
    add("--steps", type=within(int, 1), help="fit the whole schedule into this many batches")
    add("--minutes", type=within(float, 0.001), help="fit the whole schedule into this time")
    add("--resume", nargs="?", const=True, metavar="LAST_PT", help="carry on, by default with the latest run")

    add = parser.add_argument_group("how").add_argument
    add("--batch-size", type=within(int, 1, 65_536), help="pictures a step, over all GPUs")
    add("--img-size", nargs="+", type=within(int, 32, 8192), metavar="PX", help="long side; a second for validation")
    add("--rect", action="store_true", help="batch pictures of like shape, without mosaics")
    add("--multi-scale", action="store_true", help="vary the image size by up to half")
    add("--adam", action="store_true", help="use Adam in place of the recipe's optimiser")
    add("--noautoanchor", action="store_true", help="keep the anchors even if they fit the faces badly")
    add("--seed", type=within(int, 0, 2**32), help="decides the starting weights and every batch (default: 0)")

    add = parser.add_argument_group("on what").add_argument
    add("--device", help="cpu, 0, or 0,1 for several GPUs (default: the first GPU, if any)")
    add("--sync-bn", action="store_true", help="share BatchNorm statistics among GPUs")
    add("--workers", type=within(int, 0, 256), help="loader processes a GPU (default: up to 8; none on a CPU)")
    add("--cache-images", action="store_true", help="keep decoded pictures in memory, as hyp.fast always does")
    add("--cache-gb", type=within(float, 0), help="memory for them (default: half of what is free)")

    add = parser.add_argument_group("results").add_argument
    add("--project", help="the folder that holds runs (default: runs/train)")
    add("--name", help="this run's folder, numbered if it exists (default: exp)")
    add("--exist-ok", action="store_true", help="write over an earlier run of that name")
    add("--nosave", action="store_true", help="save only at the end")
    add("--notest", action="store_true", help="validate only at the end")


def run(args: argparse.Namespace) -> int:
    from faceyolo.training.launch import launch
    from faceyolo.training.ranks import SeveralDevicesError
    from faceyolo.training.run import train

    try:
        with printing_log():
            train(**vars(args))
        return 0
    except SeveralDevicesError as request:  # from --device, or from the settings of a resumed run
        devices = request.devices
    return launch(vars(args), devices)
