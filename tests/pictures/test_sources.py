from pathlib import Path

import pytest

from faceyolo.errors import InputError
from faceyolo.inference.sources import find_sources


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("p/a.jpg", "p/[a].jpg", "p/._a.jpg", "p/notes.txt", "p/deep/B.PNG", "p/v.MP4", "q [1]/a.jpg", "7"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("p/deep/loop").symlink_to(tmp_path / "p")


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("p", ["[a].jpg", "a.jpg", "deep/B.PNG", "v.MP4"]),
        (Path("p/[a].jpg"), ["[a].jpg"]),
        ("p/*.*", ["[a].jpg", "a.jpg", "v.MP4"]),
        ("p/[ab].jpg", ["a.jpg"]),
        ("*/a.jpg", ["p/a.jpg", "q [1]/a.jpg"]),
        ("q [1]/*.jpg", ["a.jpg"]),
        ("*/../q*/a.jpg", ["p/q [1]/a.jpg"]),
        (["q [1]", "p/a.jpg", "p/deep/../a.jpg"], ["q [1]/a.jpg", "a.jpg"]),
    ],
)
def test_files(given, names):
    assert [source.output_name for source in find_sources(given)] == names


def test_a_number_is_a_camera_unless_a_file_has_that_name():
    assert [source.location for source in find_sources(["0", 7, "7"])] == [0, 7, Path("7").absolute()]


def test_a_stream_is_named_without_its_secrets():
    address = "rtsp://admin:p@ss@127.0.0.1:8554/live?key=secret"
    (source,) = find_sources(address)  # only parsed, never opened
    assert (source.location, source.name, source.is_live) == (address, "rtsp://127.0.0.1:8554", True)


@pytest.mark.parametrize("given", ["missing.jpg", "p/*.webp", "nowhere/*.jpg", "empty", ""])
def test_a_name_that_gives_nothing(given):
    Path("empty").mkdir()
    with pytest.raises(InputError, match=r"does not exist|empty"):
        find_sources(given)


def test_a_password_with_a_slash_stays_hidden():
    assert find_sources("rtsp://admin:12/34@127.0.0.1/live")[0].name == "rtsp://..."
