"""Running a detector over files, videos, cameras and streams, one result at a time."""

from collections.abc import Generator, Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from faceyolo.errors import InputError
from faceyolo.faces import Faces
from faceyolo.inference.sources import Source, SourceLike, find_sources
from faceyolo.inference.video import VideoReader

if TYPE_CHECKING:
    from faceyolo.inference.detector import FaceDetector


class Result(NamedTuple):
    """A picture or frame with its faces, or else the `error` that names a source which could not be read."""

    source: Source
    image: np.ndarray | None = None
    faces: Faces | None = None
    error: InputError | None = None
    frame: int | None = None  # counted from 0; None for a picture
    fps: float | None = None


def detect_sources(
    detector: "FaceDetector", sources: SourceLike | Iterable[SourceLike], progress: bool = False
) -> Generator[Result, None, None]:
    """Results in order, in bounded memory, for anything that `faceyolo detect --source` takes."""
    for are_pictures, group in groupby(find_sources(sources), lambda source: source.is_picture):
        if are_pictures:
            yield from _detect_pictures(detector, list(group), progress)
        else:
            for source in group:
                yield from _detect_frames(detector, source, progress)


def _detect_pictures(detector: "FaceDetector", sources: list[Source], progress: bool) -> Iterator[Result]:
    detections = detector.map(sources, lambda source: source.location)
    if progress and len(sources) > 1:
        detections = _with_bar(detections, total=len(sources), unit="picture")
    for source, image, faces, error in detections:
        yield Result(source, image, faces, error)


def _detect_frames(detector: "FaceDetector", source: Source, progress: bool) -> Iterator[Result]:
    found: Iterator[tuple[np.ndarray | None, Faces | None]]
    try:
        reader = VideoReader(source.location, source.name)
        if source.is_live:  # reading ahead would hold each result back until later frames arrive
            found = ((frame, detector(frame)) for frame in reader)
        else:
            found = ((detection.image, detection.faces) for detection in detector.map(reader))
        if progress:
            found = _with_bar(found, total=reader.expected_frames, unit="frame", desc=source.output_name)
        for number, (image, faces) in enumerate(found):
            yield Result(source, image, faces, frame=number, fps=reader.fps)
    except InputError as error:
        yield Result(source, error=error)


def _with_bar(items: Iterator[Any], **options: Any) -> Iterator[Any]:
    from tqdm import tqdm  # slow to import, and a single photo needs no bar

    return iter(tqdm(items, **options))
