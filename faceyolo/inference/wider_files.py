"""The images that a WIDER FACE test reads, and the folder that it writes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from faceyolo.errors import InputError
from faceyolo.evaluation.prediction_files import prediction_path
from faceyolo.files import read_text, replacing
from faceyolo.images import IMAGE_SUFFIXES

MANIFEST = ".faceyolo-test.json"
MAX_LIST_BYTES = 64 * 2**20
_IMAGE_FOLDERS = ("WIDER_val/images", "val/images", "WIDER_val", "val", "images")
_DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def find_images(folder: Path, listing: Path | None = None) -> dict[str, Path]:
    """The validation images by `event/stem`. Those of a flat folder take their events from `listing`."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; name the WIDER FACE folder with --dataset_folder")
    folder = next((folder / name for name in _IMAGE_FOLDERS if (folder / name).is_dir()), folder)
    named = [(path.parent.name, path) for path in _images(folder, "[!.]*/[!.]*")]
    if not named and (flat := _images(folder, "[!.]*")):
        if listing is None:
            raise InputError(f"{folder} has no event folders; give --folder_pict, a list of event/name.jpg lines")
        events = _read_events(listing)
        if unlisted := [path for path in flat if path.stem not in events]:
            raise InputError(f"{listing} does not name {len(unlisted):,} image(s), the first being {unlisted[0]}")
        named = [(events[path.stem], path) for path in flat]
    if not named:
        raise InputError(f"found no image in {folder}; expected WIDER_val/images/<event>/<name>.jpg")
    images: dict[str, Path] = {}
    for event, path in named:
        if (other := images.setdefault(f"{event}/{path.stem}", path)) != path:
            raise InputError(f"{other} and {path} would share one prediction file; rename or remove one")
    return images


def claim_prediction_folder(folder: Path, names: Iterable[str]) -> None:
    """Remove an earlier test's files and record those to come. A folder that holds anything else is refused."""
    earlier = {prediction_path(folder, name) for name in _read_manifest(folder / MANIFEST)}
    entries = sorted(folder.rglob("*"))
    for entry in entries:
        is_ours = entry in earlier or entry == folder / MANIFEST or entry.name in _DESKTOP_LITTER
        if entry.is_symlink() or not (is_ours or entry.is_dir()):
            raise InputError(
                f"{folder} holds {entry.relative_to(folder)}, which this command did not write; "
                "move it away or choose another --save_folder"
            )
    stale = earlier.intersection(entries)
    for path in stale:
        path.unlink()
    for event in {path.parent for path in stale}:
        with suppress(OSError):
            event.rmdir()
    with replacing(folder / MANIFEST) as temporary:
        temporary.write_text(json.dumps(list(names)), encoding="utf-8")


def _images(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.suffix.lower() in IMAGE_SUFFIXES)


def _read_events(listing: Path) -> dict[str, str]:
    events: dict[str, str] = {}
    for number, line in enumerate(read_text(listing, MAX_LIST_BYTES).split("\n"), start=1):
        if line.strip():
            path = PureWindowsPath(line.strip())  # reads both kinds of slash
            event = path.parent.name
            if not event or event.startswith(".") or not event.isprintable():
                raise InputError(f"{listing}, line {number}: expected event/name.jpg, not {line[:80]!r}")
            if events.setdefault(path.stem, event) != event:
                raise InputError(f"{listing}, line {number}: {path.name} is also listed under {events[path.stem]}")
    return events


def _read_manifest(path: Path) -> list[str]:
    try:
        return list(json.loads(read_text(path, MAX_LIST_BYTES)))
    except (FileNotFoundError, ValueError, TypeError):
        return []
