"""Draw which priors each assigner makes positive, for which face and on which level, in one labelled image."""

import argparse

from faceyolo.cli.flags import add_data_argument, add_folder_flags
from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError

MAX_ASSIGNERS = 16


def add_arguments(parser: Parser) -> None:
    add_data_argument(parser)
    add = parser.add_argument
    add("--image", default="", help="its file name, or the end of its path (default: the first with a face)")
    add(
        "--assigners",
        nargs="+",
        metavar="RULE",
        help="names, or choices such as '{type: atss, top_k: 4}' (default: the model's own)",
    )
    model = parser.add_mutually_exclusive_group().add_argument
    model("--cfg", default="faceyolo-n", help="a model YAML or name, used untrained (default: %(default)s)")
    model("--weights", help="a checkpoint, to see what prediction-aware rules choose after training")
    add("--img-size", type=within(int, 32, 2048), default=640, help="the picture's long side (default: %(default)s)")
    add_folder_flags(parser, "runs/assign")


def run(args: argparse.Namespace) -> int:
    if len(args.assigners or []) > MAX_ASSIGNERS:
        raise InputError(f"one picture shows at most {MAX_ASSIGNERS} assigners, not {len(args.assigners)}")

    import torch

    from faceyolo.data.dataset import load_dataset
    from faceyolo.files import new_run_folder
    from faceyolo.models.checkpoint import load_checkpoint
    from faceyolo.models.network import create_model
    from faceyolo.training.assignment_study import Scene, choose_assigners, draw, find_image, summary

    torch.manual_seed(0)
    network = load_checkpoint(args.weights).network if args.weights else create_model(args.cfg)
    assigners = choose_assigners(args.assigners or [], network)
    image = find_image(load_dataset(args.data, single_class=network.config.nc == 1), args.image)
    scene = Scene.of(image, network, args.img_size)
    matches = {title: assigner(scene.predictions.detached(), scene.targets) for title, assigner in assigners.items()}

    path = new_run_folder(args.project, args.name) / "assignment.png"
    draw(path, scene, matches)
    print(f"{image.path}: {len(scene.targets):,} faces", *summary(scene, matches), f"Saved {path}", sep="\n")
    return 0
