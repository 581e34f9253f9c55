"""Fit anchors to a data set's training faces by k-means, and plot their mean IoU against their number."""

import argparse

from faceyolo.cli.flags import add_data_argument, add_folder_flags
from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError


def add_arguments(parser: Parser) -> None:
    add_data_argument(parser)
    add = parser.add_argument
    add("--img-size", type=within(int, 32, 8192), default=640, help="the pictures' long side (default: %(default)s)")
    add("--anchors", type=within(int, 1, 64), default=9, help="how many, over all levels (default: %(default)s)")
    add("--levels", type=within(int, 1, 8), default=3, help="of the model's head (default: %(default)s)")
    add_folder_flags(parser, "runs/anchors")


def run(args: argparse.Namespace) -> int:
    if args.anchors % args.levels:
        raise InputError(f"{args.anchors} anchors cannot be shared equally among {args.levels} levels; set --levels")

    from faceyolo.data.dataset import load_dataset
    from faceyolo.files import new_run_folder
    from faceyolo.training.anchor_study import plot_fits, study_anchors
    from faceyolo.training.anchors import MIN_SIDE, face_sizes

    images = load_dataset(args.data).train
    if not images or not len(sizes := face_sizes(images, args.img_size)):
        raise InputError(f"{args.data} has no training faces over {MIN_SIDE:g} px at --img-size {args.img_size}")
    fits = study_anchors(sizes, args.anchors)
    levels = fits[args.anchors].anchors.astype(float).round(1).reshape(args.levels, -1).tolist()
    text = "anchors:\n" + "".join(f"  - {level}\n" for level in levels)

    folder = new_run_folder(args.project, args.name)
    (folder / "anchors.yaml").write_text(text, encoding="utf-8")
    plot_fits(folder / "anchors.png", sizes, fits, args.anchors)
    print(f"{len(sizes):,} faces at {args.img_size} px\n k  mean IoU")
    print("\n".join(f"{count:2}  {fit.mean_iou:.3f}" for count, fit in fits.items()))
    print(f"\n{text}\nSaved in {folder}")
    return 0
