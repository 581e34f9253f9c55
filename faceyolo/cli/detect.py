"""Find faces in photos, videos and streams. Saves the drawn pictures, and the coordinates as faces.json."""

import os
import signal
import sys
import threading
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from faceyolo.cli.flags import add_folder_flags, add_model_flags, open_detector
from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError
from faceyolo.files import new_run_folder

if TYPE_CHECKING:
    from faceyolo.inference.detector import FaceDetector

TILE = 1024


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--source",
        nargs="+",
        action="extend",
        required=True,
        help="photos, folders, patterns, videos, a camera's number or a stream's address",
    )
    add("--conf-thres", type=within(float, 0, 1), help="lowest score (default: the model's own; lower with --blur)")
    add(
        "--tile",
        type=within(int, 0),
        nargs="?",
        const=TILE,
        metavar="SIDE",
        help=f"also search at full size in tiles (SIDE: {TILE}); on with --blur, and 0 turns it off",
    )
    add_folder_flags(parser, "runs/detect")
    add_model_flags(parser)

    output = parser.add_argument_group("output")
    add = output.add_argument
    add("--exist-ok", action="store_true", help="add to PROJECT/NAME, replacing earlier results for the same files")
    add("--view-img", action="store_true", help="show the results in a window; q or Esc stops")
    add = output.add_mutually_exclusive_group().add_argument
    add("--save-img", action="store_true", help="save pictures and videos (the default)")
    add("--nosave", action="store_true", help="save no drawn pictures or videos")
    add = output.add_mutually_exclusive_group().add_argument
    add("--crops", action="store_true", help="also save each face, aligned for recognition, at 112 x 112")
    add("--blur", action="store_true", help="hide the faces instead of drawing on them")

    for flag in ("--save-txt", "--save-conf"):
        parser.refuse(flag, "coordinates and scores are always saved, in faces.json")
    parser.refuse("--save-crop", "use --crops")


def run(args: Namespace) -> int:
    # Our messages name each failure. OpenCV's and FFmpeg's are cryptic, and can show a stream's password.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    from faceyolo.inference import viewer
    from faceyolo.inference.outputs import Outputs, Painter
    from faceyolo.inference.sources import find_sources
    from faceyolo.inference.streaming import detect_sources

    sources = find_sources(args.source)
    if args.view_img:
        viewer.require_display()
    detector = _open_detector(args)
    folder = new_run_folder(args.project, args.name, args.exist_ok)
    found: Counter[str] = Counter()
    image_count = error_count = 0

    def report(message: str) -> None:
        from tqdm import tqdm

        nonlocal error_count
        error_count += 1
        tqdm.write(f"error: {message}", file=sys.stderr)

    outputs = Outputs(folder, sources, report, pictures=not args.nosave, crops=args.crops, blur=args.blur)
    painter, interrupted = Painter(args.blur), False
    with _terminate_as_interrupt(), outputs, closing(detect_sources(detector, sources, progress=True)) as results:
        try:
            for result in results:
                outputs.add(result)
                if result.image is None or result.faces is None:
                    continue
                found.update(detector.names[label] for label in result.faces.labels.tolist())
                image_count += 1
                if args.view_img:
                    paint = painter(result.image, result.faces, result.frame)
                    if not viewer.show(paint(), wait=result.frame is None):
                        break
        except KeyboardInterrupt:
            interrupted = True

    unit = "picture" if all(source.is_picture for source in sources) else "frame"
    failures = f", with {_counted(error_count, 'error')}" if error_count else ""
    verb = "Blurred" if args.blur else "Found"
    print(f"{verb} {_described(found, detector.names)} in {_counted(image_count, unit)}{failures}")
    print(f"Saved to {folder}; coordinates are in {folder / 'faces.json'}")
    return 130 if interrupted else min(error_count, 1)


def _open_detector(args: Namespace) -> "FaceDetector":
    detector = open_detector(args, conf=args.conf_thres, tile=TILE if args.blur and args.tile is None else args.tile)
    if args.blur and args.conf_thres is None:
        detector.conf = detector.backend.info.blur_conf
    if args.crops and (count := detector.backend.info.landmarks) != 5:
        raise InputError(f"--crops needs a model with five landmarks, and this one gives {count}")
    return detector


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A recording that a service manager stops should be as playable as one that Ctrl-C stops."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _described(found: Counter[str], names: tuple[str, ...]) -> str:
    """A model with several classes, such as COCO's, may have found anything."""
    if len(names) == 1:
        return _counted(found.total(), "face")
    classes = ", ".join(f"{name}: {count:,}" for name, count in found.most_common())
    return _counted(found.total(), "object") + (f" ({classes})" if classes else "")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
