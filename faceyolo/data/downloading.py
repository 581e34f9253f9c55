"""Getting WIDER FACE: resumable, checked against known sums, and unpacked without replacing any file."""

import hashlib
import shutil
import zipfile
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from faceyolo.errors import InputError
from faceyolo.files import replacing

MAX_DOWNLOAD_BYTES = 4 << 30
TIMEOUT_SECONDS = 30
FRUITLESS_TRIES = 3


class RemoteFile(NamedTuple):
    url: str
    md5: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


_ARCHIVES = "https://huggingface.co/datasets/CUHK-CSE/wider_face/resolve/main/data"
_GROUND_TRUTH = (
    "https://raw.githubusercontent.com/deepcam-cn/yolov5-face/"
    "84ef013381e3a155b7a746215974dca7894e0f3e/widerface_evaluate/ground_truth"
)
WIDER_FILES = (
    RemoteFile(f"{_ARCHIVES}/wider_face_split.zip", "0e3767bcf0e326556d407bf5bff5d27c"),
    RemoteFile(f"{_GROUND_TRUTH}/wider_face_val.mat", "1c2fc4ede1eaff32493e149280f5b6ff"),
    RemoteFile(f"{_GROUND_TRUTH}/wider_easy_val.mat", "50243024b7d44a4a31147a2d91571530"),
    RemoteFile(f"{_GROUND_TRUTH}/wider_medium_val.mat", "7df7bdfb2b4dd2af5c03ad11046910a5"),
    RemoteFile(f"{_GROUND_TRUTH}/wider_hard_val.mat", "9f1bcb00e3e9f283428fc30922492f79"),
    RemoteFile(f"{_ARCHIVES}/WIDER_val.zip", "dfa7d7e790efa35df3788964cf0bbaea"),
    RemoteFile(f"{_ARCHIVES}/WIDER_train.zip", "3fedf70df600953d25982bcd13d91ba2"),
)
LANDMARKS_PAGE = "https://drive.google.com/file/d/1tU_IjyOwGQfGNUvZGwWWM4SwxKp2PUQ8/view"


def download_wider(folder: Path, files: Sequence[RemoteFile]) -> None:
    """Fill `folder`. Whatever an earlier call finished is checked and kept."""
    for remote in files:
        is_archive = remote.name.endswith(".zip")
        path = folder / ("downloads" if is_archive else "ground_truth") / remote.name
        fetch(remote, path)
        if is_archive:
            unpack(path, folder)


def fetch(remote: RemoteFile, path: Path) -> None:
    if path.exists():
        if _md5(path) != remote.md5:
            raise InputError(f"{path} is not the expected file (md5 {remote.md5}); move it away and run this again")
        return
    partial = path.with_name(path.name + ".part")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while True:
        try:
            _continue_download(remote, partial)
            break
        except (OSError, HTTPException) as error:
            size = partial.stat().st_size
            furthest, failures = (size, 0) if size > furthest else (furthest, failures + 1)
            if failures == FRUITLESS_TRIES:
                raise InputError(
                    f"cannot get {remote.url}: {error}. Run this again to go on, or save that file as {path}"
                ) from None
    if (found := _md5(partial)) != remote.md5:
        rejected = partial.replace(path.with_name(path.name + ".rejected"))
        raise InputError(
            f"{remote.url} has md5 {found}, not {remote.md5}. It is set aside as {rejected}; run this again to retry"
        )
    partial.replace(path)


def _continue_download(remote: RemoteFile, partial: Path) -> None:
    start = partial.stat().st_size
    try:
        response = urlopen(Request(remote.url, headers={"Range": f"bytes={start}-"}), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to get
            return
        raise
    if response.status != HTTPStatus.PARTIAL_CONTENT:  # a server without ranges starts again
        start = 0
    total = None if response.length is None else start + response.length
    progress = tqdm(desc=remote.name, total=total, initial=start, unit="B", unit_scale=True, disable=None)
    with response, progress, partial.open("ab" if start else "wb") as file:
        while chunk := response.read1(1 << 20):
            if max(total or 0, file.tell()) > MAX_DOWNLOAD_BYTES:
                raise InputError(f"{remote.url} is larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
            progress.update(file.write(chunk))
        if total is not None and file.tell() < total:
            raise ConnectionError("the connection closed early")


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def unpack(path: Path, folder: Path) -> None:
    """Write the archive's files that `folder` lacks, each whole or not at all, and never as a link."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        for member in members:
            name = PureWindowsPath(member.filename)  # splits at both kinds of slash
            if name.anchor or ".." in name.parts:
                raise InputError(f"{path} would write outside {folder}: {member.filename!r}")
        for member in tqdm(members, f"unpacking {path.name}", unit="file", disable=None):
            target = folder / member.filename
            if not target.exists() and not member.filename.startswith("__MACOSX/"):
                with replacing(target) as temporary, archive.open(member) as source, temporary.open("wb") as file:
                    shutil.copyfileobj(source, file)
