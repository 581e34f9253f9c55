"""Reading and writing frames. OpenCV fails in silence; these classes say what went wrong."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from faceyolo.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".asf", ".flv", ".3gp", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".vob", ".mxf", ".h264", ".hevc", ".mjpeg"}
)
ASSUMED_FPS = 30.0  # for cameras and streams that report no believable rate

_TIMEOUTS_MS = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 15_000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, 15_000]
_MAX_DAMAGED_IN_A_ROW = 300


class VideoReader:
    """The upright frames of a file (Path), a camera (int) or a stream (str), to iterate over once.

    A damaged or truncated file gives every frame that it can, and then raises InputError.
    """

    def __init__(self, location: Path | int | str, name: str) -> None:
        self.name = name
        self.path = location if isinstance(location, Path) else None
        if isinstance(location, int):
            self._capture = cv2.VideoCapture(location)
        else:
            self._capture = cv2.VideoCapture(_for_opencv(location), cv2.CAP_FFMPEG, _TIMEOUTS_MS)
        if not self._capture.isOpened():
            cause = "it is damaged, unreadable or not a video" if self.path else "it is absent, busy or refuses access"
            raise InputError(f"cannot read {name}: {cause}")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 0 < fps <= 1000 else ASSUMED_FPS
        self.expected_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))) or None

    def __iter__(self) -> Iterator[np.ndarray]:
        count, failures, damaged = 0, 0, False
        try:
            # A frame that cannot be decoded looks like the end, until a later one can.
            while failures <= (_MAX_DAMAGED_IN_A_ROW if self.path else 0):
                decoded, frame = self._capture.read()
                if decoded:
                    count, failures, damaged = count + 1, 0, damaged or failures > 0
                    yield frame
                else:
                    failures += 1
        finally:
            self._capture.release()
        if not count:
            raise InputError(f"cannot read {self.name}: it gives no frames")
        if damaged or (self.path and _is_cut_short(self.path)):
            raise InputError(f"{self.name} is damaged or cut short; {count:,} frames could be read")


class VideoWriter:
    """Writes frames of one `size` (width, height) to a path that ends in `suffix_for(size)`."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        self.path, self.fps, self.size = path, fps, size
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".mp4":  # MPEG-4 keeps the rate's digits in 16 bits
            api, codec, storable_fps = cv2.CAP_FFMPEG, "mp4v", round(fps, 3 if fps < 65 else 2)
        else:  # this writer takes whole rates only; `close` puts in the true one
            api, codec, storable_fps = cv2.CAP_OPENCV_MJPEG, "MJPG", max(1, round(fps))
        self._writer = cv2.VideoWriter(_for_opencv(path), api, cv2.VideoWriter.fourcc(*codec), storable_fps, size)
        self._count = 0
        if not self._writer.isOpened():
            raise InputError(f"cannot write {path} at {size[0]} x {size[1]} pixels and {fps:g} frames a second")

    @staticmethod
    def suffix_for(size: tuple[int, int]) -> str:
        """OpenCV's FFmpeg writer crops an odd side by a pixel. Its own Motion JPEG writer does not."""
        return ".avi" if size[0] % 2 or size[1] % 2 else ".mp4"

    def write(self, frame: np.ndarray) -> None:
        # A stream can change its size, and OpenCV would drop such frames.
        self._writer.write(frame if frame.shape[1::-1] == self.size else cv2.resize(frame, self.size))
        self._count += 1

    def close(self) -> None:
        self._writer.release()
        if self.path.suffix == ".avi":
            _set_avi_rate(self.path, self.fps)
        if VideoReader(self.path, str(self.path)).expected_frames != self._count:
            raise InputError(f"cannot write all of {self.path}; is the disk full?")


def _for_opencv(location: Path | str) -> str:
    """Absolute, so that FFmpeg does not take `a:b.mp4` for an address; and UTF-8, since OpenCV crashes otherwise."""
    text = str(location.absolute()) if isinstance(location, Path) else location
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(f"cannot open {text!r}: a video's name must be valid UTF-8") from None
    return text


def _set_avi_rate(path: Path, fps: float) -> None:
    """Overwrite the scale and rate fields of the stream header, which players divide."""
    with path.open("rb+") as file:
        if (stream_type := file.read(512).find(b"vids")) >= 0:
            file.seek(stream_type + 20)
            file.write(struct.pack("<II", 1000, round(fps * 1000)))


def _is_cut_short(path: Path) -> bool:
    """Whether the container declares more bytes than the file has. (Frame counts are only estimates.)"""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(128)
        if head.startswith(b"RIFF"):
            return size < 8 + int.from_bytes(head[4:8], "little") < 2**32  # a recorder may leave it as "unknown"
        if head[4:8] == b"ftyp":
            return size < _mp4_length(file)
    before, segment, after = head.partition(b"\x18\x53\x80\x67\x01")  # Matroska's segment, with a 7-byte length
    return bool(segment) and size < len(before) + 12 + int.from_bytes(after[:7]) < 2**56


def _mp4_length(file: BinaryIO) -> int:
    """The summed lengths of the top-level boxes. Phones append other data, which ends the sum."""
    total = file.seek(0)
    while len(head := file.read(16)) >= 8 and head[4:8].isalpha():
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length
        if not 8 <= length < 2**42:
            break
        total = file.seek(total + length)
    return total
