"""Time detection on awkward inputs, through the library and the scripts, each beside the least that it could cost."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from validation_photos import evenly_spaced, validation_photos

from faceyolo import FaceDetector
from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError
from faceyolo.evaluation import SCORING_CONF
from faceyolo.inference.video import VideoReader, VideoWriter

DETECT = Path(__file__).resolve().parent.parent / "detect_face.py"
BIG, FULL_HD, THUMBNAIL = (6000, 4000), (1920, 1080), (128, 96)
FRAMES = 60
MODELS = ("blazeface", "yolov5l6")  # the smallest and the largest
Job = Callable[[], object]


class Case(NamedTuple):
    name: str
    job: Job
    floor: Sequence[Job]  # what no implementation could leave out
    rounds: int = 3


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("data/widerface"), help="WIDER FACE folder (default: %(default)s)")
    add("--weights", help="the model for the library and script cases (default: the shipped one)")
    add("--files", type=within(int, 1), default=5000, help="how many small files (default: %(default)s)")
    add("--only", nargs="+", choices=GROUPS, default=list(GROUPS), help="the groups of cases to run")
    return parser.parse_args(argv)


class Bench:
    """The inputs, in a scratch folder, and the pieces that cases are made of."""

    def __init__(self, args: Namespace, folder: Path) -> None:
        self.folder, self.weights, self.file_count = folder, args.weights, args.files
        photos = [read(path) for path in evenly_spaced(list(validation_photos(args.data).values()), 36)]
        self.thumbnails = [cv2.resize(photo, THUMBNAIL, interpolation=cv2.INTER_AREA) for photo in photos]
        cells = cycle(cv2.resize(photo, (BIG[0] // 6, BIG[1] // 6 + 1)) for photo in photos)
        self.collage = np.vstack([np.hstack([next(cells) for _ in range(6)]) for _ in range(6)])[: BIG[1]]
        self.plain = self.detector()

    def detector(self, **options: object) -> FaceDetector:
        return FaceDetector(self.weights, device="cpu", **options)  # type: ignore[arg-type]

    def save(self, name: str, image: np.ndarray) -> Path:
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), image)
        return path

    def network(self, width: int, height: int, count: int = 1) -> Job:
        """Bare runs of the network on one core, with nothing to decode."""
        backend = self.plain.backend
        canvas = np.zeros(
            (*(-(-side // backend.info.stride) * backend.info.stride for side in (height, width)), 3), "B"
        )
        return lambda: [backend.candidates(canvas, 1, one_core=True) for _ in range(count)]

    def python(self, *words: object) -> Job:
        environment = os.environ | {"FACEYOLO_CACHE": str(self.folder / "cache")}
        command = [sys.executable, *map(str, words)]
        return partial(subprocess.run, command, env=environment, capture_output=True, check=True)

    def script(self, source: Path, *flags: object) -> Job:
        weights = ["--weights", self.weights] if self.weights else []
        common = ["--device", "cpu", "--project", self.folder / "runs", *weights]
        return self.python(DETECT, "--source", source, *common, *flags)

    @property
    def start(self) -> Job:
        return self.python("-c", "import cv2, onnxruntime")

    def copy(self, *paths: Path) -> Job:
        return lambda: [self.save(f"copies/{path.name}", read(path)) for path in paths]


def read(path: Path) -> np.ndarray:
    if (image := cv2.imread(str(path))) is None:
        raise InputError(f"cannot read {path}")
    return image


def photos(bench: Bench) -> Iterator[Case]:
    for name, suffix, image in (
        ("Thumbnail", "jpg", bench.thumbnails[0]),
        ("24-megapixel JPEG", "jpg", bench.collage),
        ("24-megapixel PNG", "png", bench.collage),
    ):
        path, network = bench.save(f"photo.{suffix}", image), bench.network(640, 640 * len(image) // image.shape[1])
        yield Case(f"{name}, library", partial(bench.plain, path), [partial(read, path), network], 2)
        yield Case(f"{name}, script", bench.script(path), [bench.start, bench.copy(path), network], 1)


def options(bench: Bench) -> Iterator[Case]:
    image, tiled, augmented = bench.collage, bench.detector(tile=1024), bench.detector(augment=True)
    yield Case("24 megapixels in tiles, library", partial(tiled, image), [bench.network(1024, 1024, 23)], 1)
    views = [bench.network(side, side * 2 // 3) for side in (640, 531, 429)]
    yield Case("24 megapixels augmented, library", partial(augmented, image), views)


def files(bench: Bench) -> Iterator[Case]:
    count = bench.file_count
    paths = [bench.save(f"small/{i}.jpg", image) for i, image in zip(range(count), cycle(bench.thumbnails))]
    network, detector = bench.network(*THUMBNAIL, count), bench.detector(img_size=0)
    name = f"{count:,} thumbnails at their own size"
    yield Case(f"{name}, library", partial(detector, paths), [lambda: [len(read(path)) for path in paths], network], 1)
    script = bench.script(paths[0].parent, "--img-size", 0)
    yield Case(f"{name}, script", script, [bench.start, bench.copy(*paths), network], 1)


def video(bench: Bench) -> Iterator[Case]:
    def write(path: Path, frames: Iterator[np.ndarray] | VideoReader) -> None:
        writer = VideoWriter(path, 30, FULL_HD)
        for frame in frames:
            writer.write(frame)
        writer.close()

    path, (width, height) = bench.folder / "pan.mp4", FULL_HD
    write(path, (bench.collage[:height, 8 * step :][:, :width].copy() for step in range(FRAMES)))
    floor = [bench.start, lambda: write(path.with_stem("copy"), VideoReader(path, "")), bench.network(640, 360, FRAMES)]
    yield Case(f"{FRAMES} frames of 1080p, script", bench.script(path), floor, 1)


def crowd(bench: Bench) -> Iterator[Case]:
    image = cv2.resize(bench.collage, (1920, 1280), interpolation=cv2.INTER_AREA)
    path, detector = bench.save("crowd.jpg", image), bench.detector(img_size=0, conf=SCORING_CONF)
    faces, network = detector(image), bench.network(1920, 1280)
    name, crop = f"Crowd of {len(faces):,} at {SCORING_CONF}", image[:112, :112]
    canvas, boxes = image.copy(), faces.boxes.astype(int).tolist()

    def strokes() -> None:
        for box, points in zip(boxes, faces.landmarks.astype(int).tolist(), strict=True):
            cv2.rectangle(canvas, box[:2], box[2:], (0, 255, 0), 1, cv2.LINE_AA)
            for point in points:
                cv2.circle(canvas, point, 1, (0, 0, 255), cv2.FILLED, cv2.LINE_AA)

    def fills() -> None:
        for left, top, right, bottom in boxes:
            region = canvas[top : bottom + 1, left : right + 1]
            region[:] = cv2.mean(region)[:3]

    yield Case(f"{name}, library", partial(detector, image), [network])
    yield Case(f"{name}, drawing", partial(faces.draw, image), [image.copy, strokes])
    yield Case(f"{name}, blurring", partial(faces.blur, image), [image.copy, fills])
    yield Case(f"{name}, JSON", faces.to_json, [partial(json.dumps, faces.to_list())])
    warps = [lambda: [len(cv2.warpAffine(image, np.eye(2, 3) / 2, (112, 112))) for _ in range(len(faces))]]
    yield Case(f"{name}, crops", partial(faces.crops, image), warps, 1)
    flags, floor = ["--img-size", 0, "--conf-thres", SCORING_CONF], [bench.start, bench.copy(path), network]
    yield Case(f"{name}, script", bench.script(path, *flags), [*floor, strokes], 1)
    yield Case(f"{name}, script with --blur", bench.script(path, *flags, "--blur", "--tile", 0), [*floor, fills], 1)
    floor += [strokes, *warps, lambda: [bench.save(f"crops/{index}.png", crop) for index in range(len(faces))]]
    yield Case(f"{name}, script with --crops", bench.script(path, *flags, "--crops"), floor, 1)


def models(bench: Bench) -> Iterator[Case]:
    from faceyolo import create_model
    from faceyolo.models.checkpoint import save_checkpoint

    photo = bench.save("photo.jpg", cv2.resize(bench.collage, (1024, 683)))
    for name in MODELS:
        save_checkpoint(weights := bench.folder / f"{name}.pt", create_model(name))
        script = bench.script(photo, "--weights", weights)
        load = bench.python("-c", "import sys, torch; torch.load(sys.argv[1])", weights)
        yield Case(f"{name}, script, converting", script, [load], 1)
        converted = max((bench.folder / "cache").iterdir(), key=os.path.getmtime)
        model = converted.with_name("model.onnx")
        model.write_bytes(converted.read_bytes()[32:])  # after its checksum
        bare = (
            "import sys, cv2, numpy as n, onnxruntime as o; o.InferenceSession(sys.argv[1])"
            ".run(None, {'pixels': n.zeros((1, 448, 640, 3), 'B'), 'conf': n.ones((), 'f')})"
        )
        yield Case(f"{name}, script, converted before", script, [bench.python("-c", bare, model)], 1)


GROUPS = {group.__name__: group for group in (photos, options, files, video, crowd, models)}


def measure(job: Job, rounds: int) -> np.ndarray:
    """The least wall and CPU milliseconds, with those of child processes."""

    def clocks() -> np.ndarray:
        times = os.times()
        return 1000 * np.array([time.perf_counter(), time.process_time() + times.children_user + times.children_system])

    spent = []
    for _ in range(rounds):
        start = clocks()
        job()
        spent.append(clocks() - start)
    return np.min(spent, axis=0)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    with TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        print("| Case | Wall ms | CPU ms | Floor, CPU ms | × floor |\n|---|---:|---:|---:|---:|")
        for group in args.only:
            for name, job, floor, rounds in GROUPS[group](bench):
                wall, cpu = measure(job, rounds)
                least = sum(measure(part, rounds)[1] for part in floor)
                print(f"| {name} | {wall:,.0f} | {cpu:,.0f} | {least:,.0f} | {cpu / least:.1f} |", flush=True)
    print("\nA floor is Python's start, bare OpenCV calls and the bare network, as far as a case needs them.")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
