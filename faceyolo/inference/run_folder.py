"""Which files a detection run may write, and which it may replace."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from faceyolo.errors import InputError
from faceyolo.inference.records import Record, read_records, written_files
from faceyolo.inference.sources import MEDIA_SUFFIXES, Source

CROPS_FOLDER = "crops"


class RunFolder:
    """A name that is taken gets a number. Only what an earlier run wrote for the same source file is replaced."""

    def __init__(self, path: Path, sources: Sequence[Source], crops: bool) -> None:
        self.path, self._crops = path, crops
        self._claimed: set[str] = set()
        self._source_files = {source.name for source in sources if not source.is_live}
        redone = (record for record in read_records(path) if record["source"] in self._source_files)
        earlier = {file for record in redone for file in written_files(path, record)}
        inputs = {os.path.realpath(name) for name in self._source_files} if earlier else set()
        self._outdated = {file for file in earlier if os.path.realpath(file) not in inputs}

    def kept_records(self) -> Iterator[Record]:
        """What earlier runs found in other sources."""
        return (record for record in read_records(self.path) if record["source"] not in self._source_files)

    def remove_outdated(self) -> None:
        for file in self._outdated:
            file.unlink(missing_ok=True)

    def require_only_blurred(self) -> None:
        """People publish a folder of blurred pictures whole."""
        blurred = (record for record in read_records(self.path) if record.get("blurred"))
        harmless = self._outdated | {file for record in blurred for file in written_files(self.path, record)}
        for file in self.path.rglob("*"):
            if file.suffix.lower() in MEDIA_SUFFIXES and file not in harmless and file.is_file():
                raise InputError(f"{file} is not blurred, so blurred pictures cannot join it; choose another --name")

    def require_none_blurred(self) -> None:
        """A forgotten --blur must not put faces back into a folder that is being published."""
        if any(record.get("blurred") for record in read_records(self.path)):
            raise InputError(f"{self.path} holds blurred results; add --blur, or choose another --name")

    def claim(self, wanted: PurePosixPath) -> str:
        """The first of a.jpg, a-2.jpg, ... that is free, also where upper and lower case are one name."""
        if self._crops and wanted.parts[0].casefold() == CROPS_FOLDER:
            wanted = PurePosixPath(f"{CROPS_FOLDER}-2", *wanted.parts[1:])
        numbered = (wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted for number in count(1))
        name = next(name for name in map(str, numbered) if self._is_free(name))
        self._claimed.add(name.casefold())
        return name

    def _is_free(self, name: str) -> bool:
        if name.casefold() in self._claimed or os.path.lexists(self.path / name):
            return False
        crops = self.path / CROPS_FOLDER / name
        return not (self._crops and os.path.lexists(crops) and (crops.is_file() or any(crops.iterdir())))
