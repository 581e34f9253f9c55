"""Time and WIDER FACE accuracy of faceyolo models and of peer ONNX files, side by side in one run."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from peers import Peer
from validation_photos import Detect, evenly_spaced, validation_photos

from faceyolo.cli.parser import Parser, within
from faceyolo.errors import InputError
from faceyolo.evaluation import SCORING_CONF
from faceyolo.evaluation.prediction_files import prediction_rows
from faceyolo.evaluation.widerface import SUBSETS, GroundTruth, load_ground_truth, score_widerface
from faceyolo.files import new_run_folder
from faceyolo.images import read_image
from faceyolo.inference.detector import FaceDetector
from faceyolo.plotting import COLORS, chart

TIMING_CONF = 0.5
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


@dataclass
class Entry:
    name: str
    open: Callable[..., Detect]  # takes `conf`
    is_peer: bool
    milliseconds: float = 0.0
    ap: dict[str, float] = field(default_factory=dict)


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=Path("data/widerface"), help="WIDER FACE folder (default: %(default)s)")
    add("--weights", nargs="*", default=["default"], help="our models; 'default' is the shipped one")
    add("--img-size", nargs="+", type=within(int, 32), default=[640], help="long sides for each of our models")
    add("--backend", nargs="+", default=["auto"], help="runtimes for each of our models")
    add("--device", default="cpu", help="where our models run; peers always use the CPU (default: cpu)")
    add("--peers", nargs="+", type=Path, default=[], help="YuNet or SCRFD files; the first is the yardstick")
    add("--photos", type=within(int, 1), default=65, help="evenly spaced validation photos to time (default: 65)")
    add("--rounds", type=within(int, 1), default=5, help="timed passes over them (default: 5)")
    add("--clock", choices=CLOCKS, default="wall", help="on a busy machine, use cpu and run under `taskset -c 0`")
    add("--no-accuracy", action="store_true", help="only time, and write no files")
    add("--project", type=Path, default=Path("runs/benchmark"), help="where results go (default: %(default)s)")
    return parser.parse_args(argv)


def list_entries(args: Namespace) -> list[Entry]:
    entries = [Entry(path.stem, partial(Peer, path), is_peer=True) for path in args.peers]
    for weights, size, backend in product(args.weights, args.img_size, args.backend):
        # Two training runs both end in last.pt.
        namesakes = sum(Path(other).stem == Path(weights).stem for other in args.weights)
        name = weights if namesakes > 1 else "faceyolo default" if weights == "default" else Path(weights).stem
        name += f", {size} px" * (args.img_size != [640]) + f", {backend}" * (backend != "auto")
        source = None if weights == "default" else weights
        entries.append(Entry(name, partial(FaceDetector, source, size, device=args.device, backend=backend), False))
    if not entries:
        raise InputError("nothing to measure; give --weights or --peers")
    return entries


def time_detectors(
    detectors: Sequence[Detect], photos: Sequence[np.ndarray], rounds: int, clock: Callable[[], float]
) -> list[float]:
    """Each detector's milliseconds: the mean over the photos of each photo's median over the rounds.

    Detectors take turns by whole passes, since a runtime's threads spin on after a call and would slow the next one.
    """
    seconds = np.zeros((1 + rounds, len(detectors), len(photos)))
    for turn, detector, photo in np.ndindex(seconds.shape):
        start = clock()
        detectors[detector](photos[photo])
        seconds[turn, detector, photo] = clock() - start
    timed = seconds[1:]  # the first pass warms up every input shape
    return (1000 * np.median(timed, axis=0).mean(axis=1)).tolist()


def measure_accuracy(entries: Sequence[Entry], photos: dict[str, Path], ground_truth: GroundTruth) -> str:
    """Fill in each entry's AP, and return the label that says how much of the set was scored."""
    detectors = [entry.open(conf=SCORING_CONF) for entry in entries]
    found: list[dict[str, np.ndarray]] = [{} for _ in entries]
    for name, path in tqdm(photos.items(), "accuracy", unit="photo", disable=None):
        image = read_image(path)
        for rows, detector in zip(found, detectors, strict=True):
            rows[name] = prediction_rows(detector(image))
    for entry, rows in zip(entries, found, strict=True):
        scores = score_widerface(rows, ground_truth, partial=True)
        entry.ap = scores.ap
    return scores.coverage


def markdown_table(entries: Sequence[Entry]) -> str:
    first = entries[0]
    rows = [["Detector", *map(str.title, first.ap), "ms", f"× {first.name}"]]
    for entry in entries:
        times = entry.milliseconds, entry.milliseconds / first.milliseconds
        rows.append([entry.name, *(f"{value:.2f}" for value in (*(100 * ap for ap in entry.ap.values()), *times))])
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---|" + "---:|" * (len(rows[0]) - 1), *lines[1:]])


def save_plot(path: Path, entries: Sequence[Entry], coverage: str) -> None:
    with chart(path, columns=len(SUBSETS), panel=(3.3, 3.7)) as (figure, panels):
        for axes, subset in zip(panels, SUBSETS, strict=True):
            for index, entry in enumerate(entries):
                color = COLORS[index % len(COLORS)]
                axes.plot(
                    entry.milliseconds,
                    100 * entry.ap[subset],
                    "s" if entry.is_peer else "oD^"[index // len(COLORS) % 3],
                    color=color,
                    markerfacecolor="none" if entry.is_peer else color,
                    markersize=8,
                    markeredgewidth=1.6,
                )
            axes.margins(y=0.12)
            axes.set(xlim=(0, 1.1 * max(entry.milliseconds for entry in entries)), xlabel="Milliseconds a photo")
            axes.set_title(subset.title())
        panels[0].set_ylabel("AP (%)")
        figure.suptitle(f"WIDER FACE validation: {coverage}")
        names = [entry.name for entry in entries]
        figure.legend(list(panels[0].lines), names, loc="outside lower center", ncols=min(len(entries), 4))


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    entries, photos = list_entries(args), validation_photos(args.data)
    ground_truth = None if args.no_accuracy else load_ground_truth(args.data)

    timed = [read_image(path) for path in evenly_spaced(list(photos.values()), args.photos)]
    times = time_detectors([entry.open(conf=TIMING_CONF) for entry in entries], timed, args.rounds, CLOCKS[args.clock])
    for entry, milliseconds in zip(entries, times, strict=True):
        entry.milliseconds = milliseconds
    note = f"Time ({args.clock} clock) is from a decoded photo to faces at score {TIMING_CONF}, on {len(timed)} photos."
    if ground_truth is None:
        print(f"{markdown_table(entries)}\n\n{note}")
        return

    coverage = measure_accuracy(entries, photos, ground_truth)
    report = f"{markdown_table(entries)}\n\nAP is on WIDER FACE validation: {coverage}.\n{note}\n"
    print(report)
    folder = new_run_folder(args.project, "exp")
    (folder / "benchmark.md").write_text(report, encoding="utf-8")
    save_plot(folder / "benchmark.png", entries, coverage)
    print(f"Saved the table and the plot in {folder}")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
