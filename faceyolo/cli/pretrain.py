"""Train a model's backbone as a classifier, ending at doubled resolution, as YOLOv2 does."""

import argparse

from faceyolo.cli.console import printing_log
from faceyolo.cli.parser import Parser, within


def add_arguments(parser: Parser) -> None:
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add("data", help="a folder with a folder of pictures for each class, or with train/ and val/ like that")
    add("--cfg", default="yolov2", help="the model YAML or name whose backbone to train (default: %(default)s)")
    add("--hyp", default="hyp.pretrain", help="a recipe YAML (default: %(default)s)")
    add("--set", nargs="+", action="extend", metavar="KEY=VALUE", help="change the recipe or model: lr0=0.05")
    add("--epochs", type=within(int, 1), help="passes over the pictures; 170 in hyp.pretrain")
    add("--steps", type=within(int, 1), help="fit the whole schedule into this many batches")
    add("--batch-size", type=within(int, 2, 65_536), help="pictures a step; 128 in hyp.pretrain")
    add("--img-size", nargs=1, type=within(int, 32, 4096), metavar="PX", help="before doubling; 224 in hyp.pretrain")
    add("--seed", type=within(int, 0, 2**32), help="decides the starting weights and every batch (default: 0)")
    add("--device", help="cpu or 0 (default: the first GPU, if any)")
    add("--workers", type=within(int, 0, 256), help="loader processes (default: up to 8; none on a CPU)")
    add("--project", default="runs/pretrain", help="the folder that holds runs (default: %(default)s)")
    add("--name", help="this run's folder, numbered if it exists (default: exp)")


def run(args: argparse.Namespace) -> int:
    from faceyolo.config.reading import validate
    from faceyolo.training.machine import explaining_memory_errors
    from faceyolo.training.pretraining import pretrain
    from faceyolo.training.settings import Settings

    with printing_log(), explaining_memory_errors():
        pretrain(validate(Settings, vars(args), "faceyolo pretrain"))
    return 0
