"""Score a folder of WIDER FACE validation predictions by the official protocol, and plot precision against recall."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from faceyolo.cli.parser import Parser
from faceyolo.errors import InputError
from faceyolo.files import user_path

# Each as seen from widerface_evaluate/ and from the folder above it.
PREDICTIONS = ("widerface_txt", "widerface_evaluate/widerface_txt")
GROUND_TRUTH = ("ground_truth", "widerface_evaluate/ground_truth", "data/widerface", "../data/widerface")


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "-p", "--pred", type=user_path, help=f"folder of predictions (default: {' or '.join(PREDICTIONS)})"
    )
    parser.add_argument(
        "-g",
        "--gt",
        type=user_path,
        help=f"folder of the four .mat files, or the WIDER FACE folder (default: {', '.join(GROUND_TRUTH)})",
    )
    parser.add_argument("--partial", action="store_true", help="score only the images that have a prediction file")
    parser.add_argument(
        "--events", choices=("all", "even", "odd"), default="all", help="score only the even or the odd numbered events"
    )


def run(args: Namespace) -> None:
    from faceyolo.evaluation.curves import save_curves
    from faceyolo.evaluation.prediction_files import read_predictions
    from faceyolo.evaluation.widerface import find_ground_truth, in_events, load_ground_truth, score_widerface

    folder = args.pred or _default_predictions()
    places = [args.gt] if args.gt else map(Path, GROUND_TRUTH)
    ground_truth = load_ground_truth(find_ground_truth(*places))
    names = [name for name in ground_truth.names if in_events(name, args.events)]
    scores = score_widerface(read_predictions(folder, names, args.partial), ground_truth, partial=True)

    events = [] if args.events == "all" else [f"{args.events} events"]
    label = ", ".join([scores.coverage, *events])
    for subset, ap in scores.ap.items():
        print(f"{subset.title():6} Val AP: {ap}" + (f"  ({label})" if scores.images < scores.total_images else ""))

    folder = Path(os.path.abspath(folder))  # noqa: PTH100  # `.` needs a name, and a link must not be followed
    parts = [folder.name, *[args.events] * bool(events), *["partial"] * (scores.images < len(names)), "pr_curves.png"]
    picture = folder.parent / "_".join(parts)
    try:
        save_curves(picture, scores, f"WIDER FACE validation\n{label.capitalize()}")
    except (InputError, OSError) as error:
        print(f"warning: the curves were not saved: {error}", file=sys.stderr)
    else:
        print(f"Precision-recall curves: {picture}")


def _default_predictions() -> Path:
    for folder in map(Path, PREDICTIONS):
        if folder.is_dir():
            return folder
    raise InputError(f"no predictions in {' or '.join(PREDICTIONS)}; run test_widerface.py, or name a folder with -p")
