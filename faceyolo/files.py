"""Reading text and writing results without losing anything."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from faceyolo.errors import InputError


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path with `~` expanded as a shell does. Path.expanduser raises on a name such as `~best.pt`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def read_text(path: Path, max_bytes: int) -> str:
    """The file as UTF-8, with any byte-order mark dropped and all line endings as `\\n`."""
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes `path`'s place once the block succeeds and the bytes are on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def new_run_folder(project: Path, name: str, exist_ok: bool = False) -> Path:
    """Create and return the first free one of `project/name`, `project/name2`, ..."""
    for number in count(1):
        folder = project / (name if number == 1 else f"{name}{number}")
        if exist_ok or not os.path.lexists(folder):
            try:
                folder.mkdir(parents=True, exist_ok=exist_ok)
                break
            except FileExistsError:
                # Another run may have just taken the name; any other cause would repeat for ever.
                if exist_ok or not folder.is_dir():
                    raise
    return folder
