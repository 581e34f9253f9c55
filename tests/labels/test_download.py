import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from faceyolo.cli import run_command
from faceyolo.data import downloading
from faceyolo.data.dataset import load_dataset
from faceyolo.data.synthetic import write_synthetic_wider


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        server.starts.append(start)
        body = server.files.get(self.path[1:])
        if body is None or start >= len(body):
            return self.send_error(404 if body is None else 416)
        body = body[start:] if server.ranges else body
        self.send_response(206 if server.ranges else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server, which takes the place of the real addresses in every test here."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.starts, server.cuts, server.ranges = [], [], True

    def offer(files):
        server.files, address = files, f"http://127.0.0.1:{server.server_port}"
        remote = [downloading.RemoteFile(f"{address}/{name}", hashlib.md5(files[name]).hexdigest()) for name in files]
        monkeypatch.setattr(downloading, "WIDER_FILES", remote)

    server.offer = offer
    offer({"a.mat": DATA})
    monkeypatch.setenv("no_proxy", "*")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


DATA = bytes(range(250))


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def download(folder):
    return run_command("download", ["widerface", "--out", str(folder)])


def test_the_download_is_ready_to_train_and_is_not_repeated(server, tmp_path, capsys):
    source, out = write_synthetic_wider(tmp_path / "source", train=3, val=2), tmp_path / "out"
    files = {path.name: path.read_bytes() for path in source.glob("ground_truth/*")}
    for name, pattern in {"WIDER_train": "*.jpg", "WIDER_val": "*.jpg", "wider_face_split": "*.txt"}.items():
        paths = (source / name).rglob(pattern)
        files[f"{name}.zip"] = zipped({path.relative_to(source).as_posix(): path.read_bytes() for path in paths})
    server.offer(files)
    assert download(out) == 0
    dataset = load_dataset(out)
    assert (len(dataset.train), len(dataset.val), dataset.ground_truth) == (3, 2, out / "ground_truth")
    assert str(out / "WIDER_train/label.txt") in capsys.readouterr().out

    dataset.train[0].path.unlink()
    dataset.train[1].path.write_text("mine")
    assert download(out) == 0
    assert dataset.train[0].path.exists()
    assert dataset.train[1].path.read_text() == "mine"
    assert len(server.starts) == 7


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 100, 150]), (False, [0, 100, 50])])
def test_dropped_connections(server, tmp_path, ranges, starts):
    server.cuts, server.ranges = [100, 50], ranges
    assert download(tmp_path) == 0
    assert ((tmp_path / "ground_truth/a.mat").read_bytes(), server.starts) == (DATA, starts)


def test_a_second_run_goes_on_where_the_first_stopped(server, tmp_path, capsys):
    server.cuts = [100, 0, 0, 0]
    assert download(tmp_path) == 1
    assert "Run this again" in capsys.readouterr().err
    assert download(tmp_path) == 0
    assert ((tmp_path / "ground_truth/a.mat").read_bytes(), server.starts[-1]) == (DATA, 100)


def test_a_run_stopped_after_the_last_byte(lay_out):
    folder = lay_out({"ground_truth/a.mat.part": DATA})
    assert download(folder) == 0
    assert (folder / "ground_truth/a.mat").read_bytes() == DATA


@pytest.mark.parametrize(
    ("served", "message"), [(b"<html>", "has md5"), (None, "404"), (DATA * 9, "limit")], ids=range(3)
)
def test_a_wrong_answer_is_never_used(server, tmp_path, capsys, monkeypatch, served, message):
    monkeypatch.setattr(downloading, "MAX_DOWNLOAD_BYTES", 1000)
    server.files["a.mat"] = served
    assert download(tmp_path) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ground_truth/a.mat").exists()
    server.files["a.mat"] = DATA
    assert download(tmp_path) == 0


def test_another_file_of_the_same_name_is_kept(lay_out):
    folder = lay_out({"ground_truth/a.mat": "mine"})
    assert download(folder) == 1
    assert (folder / "ground_truth/a.mat").read_text() == "mine"


@pytest.mark.parametrize("name", ["../escaped", "a\\..\\..\\escaped", "{}/escaped"])
def test_an_archive_cannot_write_outside(server, tmp_path, capsys, name):
    server.offer({"a.zip": zipped({"fine": "", name.format(tmp_path): ""})})
    assert download(tmp_path / "out") == 1
    assert "would write outside" in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]
