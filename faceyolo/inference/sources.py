"""From what a user names (files, folders, patterns, cameras, addresses) to a list of things to read."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeAlias

from faceyolo.errors import InputError
from faceyolo.files import user_path
from faceyolo.images import IMAGE_SUFFIXES
from faceyolo.inference.records import read_records, written_files
from faceyolo.inference.video import VIDEO_SUFFIXES

# HEIC cannot be read, but such photos should be reported rather than passed over.
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".heic", ".heif"}

_ADDRESS = re.compile(r"(?P<scheme>rtsps?|rtmps?|https?|udp|tcp|rtp|srt)://(?:[^/]*@)?(?P<host>[^/?#]*)", re.IGNORECASE)


class Source(NamedTuple):
    """A picture or video file (Path), a camera (int) or a stream (str)."""

    location: Path | int | str
    name: str  # for messages and records: an absolute path, or a stream's host, since the rest may hold a password
    output_name: str  # its place in the folder or pattern that it came from

    @property
    def is_live(self) -> bool:
        return not isinstance(self.location, Path)

    @property
    def is_picture(self) -> bool:
        return isinstance(self.location, Path) and self.location.suffix.lower() not in VIDEO_SUFFIXES


SourceLike: TypeAlias = Source | str | os.PathLike[str] | int


def find_sources(given: SourceLike | Iterable[SourceLike]) -> list[Source]:
    """Everything that `given` stands for, in order and once each. A name that gives nothing raises InputError."""
    items = [given] if isinstance(given, Source | str | os.PathLike | int) else list(given)
    sources: dict[Path | int | str, Source] = {}
    for item in items:
        for source in [item] if isinstance(item, Source) else _expand(item, one_of_several=len(items) > 1):
            sources.setdefault(source.location, source)
    return list(sources.values())


def _expand(item: str | os.PathLike[str] | int, one_of_several: bool) -> list[Source]:
    text = str(item) if isinstance(item, int) else os.fspath(item)
    if not text:
        raise InputError("the source is empty; name a picture, a folder, a pattern, a video, a camera or a stream")
    if address := _ADDRESS.match(text):
        # With an @ further on, what looks like the host may be the start of a password that holds a slash.
        host = "..." if "@" in text[address.end("host") :] else address["host"]
        return [Source(text, f"{address['scheme']}://{host}", "stream.mp4")]
    path = user_path(text)
    exists = os.path.lexists(path)
    if isinstance(item, int) or (not exists and re.fullmatch(r"[0-9]{1,3}", text)):
        return [Source(int(text), f"camera {text}", f"camera{text}.mp4")]

    # A name that exists is never a pattern, so `[a].jpg` is that file.
    if exists and not path.is_dir():
        root, files = path.parent, [path]
    elif exists:
        root, files = path, list(_walk(path))
    else:
        root, files = _match(path)
    if not files:
        raise InputError(f"no pictures or videos in {text}" if exists else f"{text} does not exist and matches no file")
    prefix = Path(root.resolve().name if one_of_several and exists and path.is_dir() else "")
    return [_file_source(file, prefix / file.relative_to(root)) for file in files]


def _file_source(file: Path, relative: Path) -> Source:
    path = file.parent.resolve() / file.name if ".." in file.parts else file.absolute()
    return Source(path, str(path), "/".join(part for part in relative.parts if part != ".."))


def _match(pattern: Path) -> tuple[Path, list[Path]]:
    """The folder that a pattern starts in, whose name is taken literally, and the files that it matches."""
    root = Path(*takewhile(lambda part: not set("*?") & set(part), pattern.parent.parts))
    while not root.is_dir() and root != root.parent:
        root = root.parent
    files: list[Path] = []
    # Unlike Path.glob, this leaves out hidden files, as a shell does.
    for name in sorted(glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)):  # noqa: PTH207
        if (path := root / name).is_dir():
            files += _walk(path)
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            files.append(path)
    if "**" in pattern.parts:  # it stands for any subfolder, as a folder's name does
        below_root = {root / parent for file in files for parent in file.relative_to(root).parents[:-1]}
        skipped = set().union(*map(_earlier_outputs, below_root))
        files = [file for file in files if file not in skipped]
    return root, files


def _earlier_outputs(folder: Path) -> set[Path]:
    try:
        return {file for record in read_records(folder) for file in written_files(folder, record)}
    except (InputError, OSError):
        return set()


def _walk(folder: Path, above: tuple[Path, ...] = (), skipped: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Pictures and videos at any depth, without hidden files and without what earlier runs wrote in subfolders."""
    if (real := folder.resolve()) in above:  # a link back to a parent
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
    except PermissionError:
        yield folder  # to be reported like any other source that cannot be read, while the rest are done
        return
    if above:
        skipped |= _earlier_outputs(folder)
    for name, is_folder in entries:
        path = folder / name
        if is_folder:
            yield from _walk(path, (*above, real), skipped)
        elif path.suffix.lower() in MEDIA_SUFFIXES and path not in skipped:
            yield path
