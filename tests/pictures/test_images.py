import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faceyolo.errors import InputError
from faceyolo.images import image_size, read_image, write_image

QUARTERS = np.array([[[250, 20, 20], [20, 250, 20]], [[20, 20, 250], [130, 130, 130]]], np.uint8)
RGB = QUARTERS.repeat(16, axis=0).repeat(32, axis=1)
BGR = RGB[..., ::-1]
GREY = RGB[..., 1]
# How a camera stores an upright scene under each EXIF orientation.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.transpose(1, 0, 2),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(RGB, -1),
}


def assert_reads_as(path, expected):
    with Image.open(path) as opened:
        readings = read_image(path), read_image(opened), read_image(opened)
    assert image_size(path) == expected.shape[1::-1]
    for image in readings:
        assert (image.shape, image.dtype) == (expected.shape, np.uint8)
        assert image.flags.c_contiguous and image.flags.writeable
        assert np.abs(image.astype(int) - expected).mean() < 8


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    Image.fromarray(STORED[orientation]).save(path := tmp_path / f"a.{suffix}", exif=exif(orientation))
    assert_reads_as(path, BGR)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "CMYK"), ("a.tiff", "CMYK"), ("a.tiff", "RGBA"), ("a.png", "RGBA"), ("a.tiff", "RGB")]
)
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_other_colour_modes(tmp_path, name, mode, orientation):
    Image.fromarray(STORED[orientation]).convert(mode).save(tmp_path / name, exif=exif(orientation))
    assert_reads_as(tmp_path / name, BGR)


def test_png_with_exif_after_its_pixels(tmp_path):
    Image.fromarray(STORED[6]).save(path := tmp_path / "a.png")
    data = path.read_bytes()
    path.write_bytes(data[:-12] + png_chunk(b"eXIf", exif(6).tobytes()[6:]) + data[-12:])
    assert_reads_as(path, BGR)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp"])
def test_palette(tmp_path, name):
    Image.fromarray(RGB).quantize(4).save(tmp_path / name, transparency=0)
    assert_reads_as(tmp_path / name, BGR)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [("a.jpg", GREY), ("a.png", GREY)]
    + [(name, GREY.astype(np.uint16) * 257) for name in ("a.png", "a.tiff", "a.pgm")]
    + [(name, BGR.astype(np.uint16) * 257) for name in ("a.png", "a.tiff")],
)
def test_grey_and_sixteen_bits(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    expected = BGR if pixels.ndim == 3 else np.dstack([GREY] * 3)
    assert_reads_as(tmp_path / name, expected)
    assert np.array_equal(read_image(pixels), expected)


def test_the_content_decides_the_format(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "PNG")
    assert_reads_as(tmp_path / "a.jpg", BGR)


def test_jpeg_equals_opencv_also_with_data_after_its_end(tmp_path):
    write_image(path := tmp_path / "a.jpg", BGR)
    expected = cv2.imread(str(path))
    assert np.array_equal(read_image(path), expected)
    path.write_bytes(path.read_bytes() + b"a motion photo's video")
    assert np.array_equal(read_image(path), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_is_ignored(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=b"Exif\0\0nonsense")
    assert_reads_as(tmp_path / "a.jpg", BGR)


@pytest.mark.parametrize("name", ["人脸/지단 (1).jpg", "[a].JPG", "100%d.png"])
def test_any_name_is_written_and_read(tmp_path, name):
    write_image(tmp_path / name, BGR)
    assert_reads_as(tmp_path / name, BGR)


def test_writing_leaves_a_linked_file_alone(tmp_path):
    (tmp_path / "original").write_text("mine")
    (tmp_path / "a.png").hardlink_to(tmp_path / "original")
    write_image(tmp_path / "a.png", BGR)
    assert (tmp_path / "original").read_text() == "mine"
    with pytest.raises(InputError, match=r"a\.txt.*\.png"):
        write_image(tmp_path / "a.txt", BGR)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.97])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    write_image(path := tmp_path / f"cut.{suffix}", np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read_image(path)


@pytest.mark.parametrize("read", [read_image, image_size])
def test_a_huge_header_is_refused_with_the_limit(tmp_path, read):
    jpeg, png = (cv2.imencode(suffix, BGR)[1].tobytes() for suffix in (".jpg", ".png"))
    sides = jpeg.index(b"\xff\xc0") + 5
    (tmp_path / "a.jpg").write_bytes(jpeg[:sides] + struct.pack(">HH", 60_000, 60_000) + jpeg[sides + 4 :])
    header = png_chunk(b"IHDR", struct.pack(">II", 60_000, 60_000) + png[24:29])
    (tmp_path / "a.png").write_bytes(png[:8] + header + png[33:])
    for name in ("a.jpg", "a.png"):
        with pytest.raises(InputError, match=rf"{name}.*limit of [\d,]+ pixels"):
            read(tmp_path / name)


def test_arrays():
    assert np.array_equal(read_image(np.dstack([BGR, GREY])), BGR)
    assert read_image(BGR).flags.c_contiguous
    assert read_image(GREY[..., None]).shape == BGR.shape
    for wrong in (BGR / 255, BGR.transpose(2, 0, 1), BGR[None], BGR[:0], None, "missing.jpg"):
        with pytest.raises(InputError):
            read_image(wrong)


@pytest.mark.filterwarnings("ignore")
@given(suffix=st.sampled_from([".jpg", ".png", ".tiff"]), place=st.integers(0, 200), byte=st.integers(0, 255))
def test_a_damaged_header_gives_a_picture_or_an_input_error(tmp_path_factory, suffix, place, byte):
    data = cv2.imencode(suffix, BGR)[1]
    data[place % len(data)] = byte
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(data.tobytes())
    try:
        assert read_image(path).shape[1::-1] == image_size(path)
    except InputError as error:
        assert "damaged" in str(error)
