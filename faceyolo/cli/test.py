"""Detect faces in the WIDER FACE validation images, and write a prediction file for each."""

import argparse
import shlex
import sys

from faceyolo.cli.flags import add_model_flags, open_detector
from faceyolo.cli.parser import Parser, within
from faceyolo.evaluation import SCORING_CONF
from faceyolo.files import user_path


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--dataset-folder",
        type=user_path,
        default="data/widerface",
        help="the WIDER FACE folder, its WIDER_val or that one's images folder (default: %(default)s)",
    )
    add("--folder-pict", type=user_path, help="lines of event/name.jpg; only needed when the images lie in one folder")
    add(
        "--save-folder",
        type=user_path,
        default="widerface_evaluate/widerface_txt",
        help="where the predictions go; an earlier test's are replaced (default: %(default)s)",
    )
    add("--conf-thres", type=within(float, 0, 1), default=SCORING_CONF, help="lowest score kept (default: %(default)s)")
    add("--nms", action=argparse.BooleanOptionalAction, help="suppress overlapping boxes (default: as the model says)")
    add("--tile", type=within(int, 0), help="also search each image at its own size, in tiles of this many pixels")
    add_model_flags(parser)
    for flag in ("--update", "--classes", "--agnostic-nms"):
        parser.refuse(flag, "it has no effect on a WIDER FACE test; leave it out")
    for flag in ("--project", "--name", "--exist-ok"):
        parser.refuse(flag, "name the output folder with --save_folder")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from faceyolo.evaluation.prediction_files import prediction_rows, write_prediction
    from faceyolo.inference.wider_files import claim_prediction_folder, find_images

    images = find_images(args.dataset_folder, args.folder_pict)
    detector = open_detector(args, conf=args.conf_thres, tile=args.tile, nms=args.nms)
    folder = args.save_folder
    claim_prediction_folder(folder, images)
    written = 0
    detections = detector.map(images, load=images.__getitem__)
    for name, _, faces, error in tqdm(detections, total=len(images), unit="image", disable=None):
        if faces is None:
            tqdm.write(f"skipped: {error}", file=sys.stderr)
        else:
            write_prediction(folder, name, prediction_rows(faces))
            written += 1
    print(f"Wrote predictions for {written:,} of {len(images):,} images to {folder}")
    truth = ["--gt", args.dataset_folder] if (args.dataset_folder / "ground_truth").is_dir() else []
    print("Score them with: faceyolo evaluate", shlex.join(map(str, ["--pred", folder, *truth])))
    return int(written < len(images))
