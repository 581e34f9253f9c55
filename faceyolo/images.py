"""Pictures in and out. Whatever the file holds, a picture here is upright BGR uint8 [H, W, 3]."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from faceyolo.errors import InputError

ImageLike: TypeAlias = str | os.PathLike[str] | np.ndarray | Image.Image

WRITABLE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp"})
IMAGE_SUFFIXES = WRITABLE_SUFFIXES | {".jpe", ".jfif", ".mpo", ".gif", ".avif", ".jp2", ".ppm", ".pgm", ".pnm"}
MAX_PIXELS = 250_000_000

# Listed, because some of Pillow's other readers start outside programs.
_OTHER_FORMATS = ("PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_ORIENTATION_TAG = 0x0112
_SWAPS_SIDES = (5, 6, 7, 8)
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # EXIF orientation to cv2.flip, after any swap of sides


def read_image(source: ImageLike) -> np.ndarray:
    """The picture in a file, a PIL image, or a grey, BGR or BGRA array. Alpha is dropped; an animation gives one frame.

    An array that is already contiguous BGR uint8 is returned as it is, not copied.
    """
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        with _naming(getattr(source, "filename", "") or "the PIL image"):
            return _from_pillow(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a picture is a path, a BGR array or a PIL image, not {type(source).__name__}")
    with _opened(source) as (file, image):
        pixels = _decode_ordinary_jpeg(file, image)
        return _from_pillow(image) if pixels is None else _upright(pixels, _orientation(image))


def image_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The width and height that `read_image` gives, without decoding the pixels."""
    with _opened(path) as (file, image):
        width, height = image.size
        # Pillow turns TIFFs itself, and decodes a whole PNG to look for EXIF.
        if image.format == "TIFF" or (image.format == "PNG" and not _png_may_have_orientation(file)):
            return width, height
        return (height, width) if _orientation(image) in _SWAPS_SIDES else (width, height)


def write_image(path: str | os.PathLike[str], image: np.ndarray) -> None:
    """Save pixels, and no metadata, in the format that the suffix names. Missing folders are made."""
    path = Path(path)
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"cannot write {path}: the name must end in one of {', '.join(sorted(WRITABLE_SUFFIXES))}")
    try:
        encoded, data = cv2.imencode(path.suffix.lower(), _from_array(image))
        if not encoded:
            raise InputError(f"cannot write {path}: the format cannot hold {image.shape[1]} x {image.shape[0]} pixels")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # never write through a link into another file
        path.write_bytes(data.data)
    except (OSError, cv2.error) as error:
        raise InputError(f"cannot write {path}: {_reason(error)}") from None


@contextmanager
def _naming(name: object) -> Iterator[None]:
    """Turn the many kinds of error that decoders raise on damaged files into one that names the file."""
    try:
        yield
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(f"cannot read {name}: it is larger than the limit of {limit:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"cannot read {name}: it is damaged, or not JPEG, {', '.join(_OTHER_FORMATS)}") from None
    except Exception as error:
        raise InputError(f"cannot read {name}: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).strip() or type(error).__name__


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, Image.Image]]:
    """The open file and its parsed header. The content decides the format, not the name."""
    with _naming(os.fspath(path)), open(path, "rb") as file:  # noqa: PTH123 (a Path slows label checks)
        start = file.peek(len(_JPEG_START))
        if not start:
            raise InputError("the file is empty")
        # Image.open would refuse the JPEGs of 200-megapixel phones.
        image = JpegImageFile(file) if start.startswith(_JPEG_START) else Image.open(file, formats=_OTHER_FORMATS)
        _check_size(*image.size)
        yield file, image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width:,} x {height:,} is larger than the limit of {MAX_PIXELS:,} pixels")


def _decode_ordinary_jpeg(file: BinaryIO, image: Image.Image) -> np.ndarray | None:
    """OpenCV is the quicker decoder, but only Pillow always notices that a file is cut short."""
    if image.format != "JPEG" or image.mode not in ("RGB", "L"):
        return None
    file.seek(0)
    data = file.read()
    if not data.endswith(_JPEG_END):
        return None
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)


def _from_pillow(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    image.load()  # before the orientation is read: loading a TIFF turns it and clears the tag
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        # Mode I holds either 16-bit files or converted 8-bit pictures.
        deep = image.mode != "I" or levels.max() > 255
        pixels = _from_array(levels.clip(0, 65535).astype(np.uint16) if deep else levels.clip(0).astype(np.uint8))
    elif image.mode == "F":
        raise InputError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    else:
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = _from_array(np.asarray(image if image.mode == mode else image.convert(mode)))
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return _upright(pixels, _orientation(image))


def _from_array(array: np.ndarray) -> np.ndarray:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in (1, 3, 4) or not array.size:
        raise InputError(f"a picture has shape [H, W], [H, W, 3] (BGR) or [H, W, 4] (BGRA), not {list(array.shape)}")
    _check_size(array.shape[1], array.shape[0])
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"a picture holds uint8 or uint16, not {array.dtype}; scale it to 0..255 and convert it")
    array = np.ascontiguousarray(array >> 8 if array.itemsize == 2 else array, np.uint8)
    return array if channels == 3 else cv2.cvtColor(array, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION_TAG, 1))
    except (SyntaxError, TypeError, ValueError, struct.error):
        return 1  # as viewers do, show a picture with damaged EXIF the way it is stored


def _png_may_have_orientation(file: BinaryIO) -> bool:
    """Whether any chunk, before or after the pixels, holds EXIF or XMP."""
    file.seek(8)
    while len(head := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        keyword = file.read(min(length, 24))
        if kind == b"eXIf" or keyword.startswith((b"Raw profile type exif", b"XML:com.adobe.xmp", b"exif\0")):
            return True
        file.seek(length - len(keyword) + 4, os.SEEK_CUR)
    return False


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _SWAPS_SIDES:
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIP_CODES[orientation]) if orientation in _FLIP_CODES else pixels
