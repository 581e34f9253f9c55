import io

import pytest
from PIL import Image


@pytest.fixture(scope="session")
def picture():
    def encode(width=200, height=100, orientation=1, shade=0):
        exif, data = Image.Exif(), io.BytesIO()
        exif[0x0112] = orientation
        Image.new("L", (width, height), shade).save(data, "JPEG", exif=exif)
        return data.getvalue()

    return encode


@pytest.fixture(scope="session")
def lay_out(tmp_path_factory, picture):
    """Write {name: text or bytes} into a new folder. None stands for a picture of 200 x 100."""
    plain = picture()

    def write(files):
        folder = tmp_path_factory.mktemp("set")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            content = plain if content is None else content
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write
