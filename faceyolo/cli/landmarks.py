"""Score a model's landmarks point by point, on face crops or on a data set's validation split."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceyolo.cli.flags import add_model_flags, open_detector
from faceyolo.cli.parser import Parser
from faceyolo.errors import InputError
from faceyolo.files import user_path

if TYPE_CHECKING:
    from faceyolo.faces import Faces


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("data", type=user_path, help="a folder of crops with a landmarks.txt, or what train.py takes as --data")
    add("--one-based", action="store_true", help="landmarks.txt counts pixels from 1, as MATLAB does")
    add_model_flags(parser)


def run(args: Namespace) -> None:
    from faceyolo.evaluation.landmarks import LIST_NAME

    data = args.data
    listing = data if data.name == LIST_NAME else data / LIST_NAME
    if listing.is_file():
        _score_crops(args, listing)
    elif args.one_based:
        raise InputError(f"--one-based applies to a folder with a {LIST_NAME}, and {data} has none")
    else:
        _score_validation_split(args, data)


def _score_crops(args: Namespace, listing: Path) -> None:
    import numpy as np

    from faceyolo.evaluation.landmarks import WORST_ERROR, Crop, error_table, read_crops

    crops = read_crops(listing, origin=int(args.one_based))
    found = _detect(args, crops, Crop.on_canvas, len(crops[0].points))
    errors = np.array([crop.errors(faces) for crop, faces in zip(crops, found, strict=True)])
    failed = (errors == WORST_ERROR).all(axis=1).sum()
    print(f"Landmark error in % of the crop's side\n\n{error_table(errors)}\n")
    print(f"{failed:,} of {len(crops):,} crops were missed or far off, and count {WORST_ERROR:g}.")


def _score_validation_split(args: Namespace, data: Path) -> None:
    from faceyolo.data.dataset import load_dataset
    from faceyolo.evaluation.landmarks import error_table
    from faceyolo.evaluation.metrics import landmark_errors
    from faceyolo.images import read_image

    dataset = load_dataset(data)
    pictures = [picture for picture in dataset.val if picture.faces.visible.any()]
    if not pictures:
        raise InputError(f"{data} has no validation picture with labelled landmarks (WIDER FACE's have none)")
    labels = [picture.faces for picture in pictures]
    found = _detect(args, [picture.path for picture in pictures], read_image, dataset.landmarks)
    errors = landmark_errors(found, labels)
    total = sum((faces.visible.any(axis=1) & ~faces.ignored).sum() for faces in labels)
    if not len(errors):
        raise InputError(f"the model found none of the {total:,} faces that have landmarks, so none can be scored")
    print(f"Landmark error in % of the face's size\n\n{error_table(errors)}\n")
    print(f"{len(errors):,} of {total:,} faces with landmarks were found; the others are left out.")


def _detect(args: Namespace, items: Sequence[Any], load: Callable[[Any], Any], points: int) -> list["Faces"]:
    from tqdm import tqdm

    from faceyolo.evaluation.landmarks import MIN_SCORE

    detector = open_detector(args, conf=MIN_SCORE)
    found = []
    for _, _, faces, error in tqdm(detector.map(items, load), total=len(items), unit="image", disable=None):
        if faces is None:
            raise InputError(str(error))
        if faces.landmarks.shape[1] != points:
            raise InputError(f"the model gives {faces.landmarks.shape[1]} landmarks, but the labels have {points}")
        found.append(faces)
    return found
