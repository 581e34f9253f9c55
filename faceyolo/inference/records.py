"""`faces.json`: a JSON list with one record on each line, so that it is written and read in constant memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from faceyolo.errors import InputError

RECORDS_NAME = "faces.json"
Record = dict[str, Any]

_RECORD_START = '{"source": '


class RecordWriter:
    def __init__(self, file: TextIO) -> None:
        self._file, self._separator = file, "\n"
        file.write("[")

    def write(self, record: Record) -> None:
        self._file.write(self._separator + json.dumps(record))
        self._separator = ",\n"

    def finish(self) -> None:
        self._file.write("\n]\n")


def read_records(folder: Path) -> Iterator[Record]:
    """The records that earlier runs left in `folder`. Raises InputError if the file is not as they wrote it."""
    path = folder / RECORDS_NAME
    if not path.exists():
        return
    try:
        with path.open(encoding="utf-8") as file:
            if file.readline(3) != "[\n":
                raise ValueError
            for line in file:
                if line.startswith(_RECORD_START):
                    yield json.loads(line.rstrip(",\n"))
                elif line != "]\n":
                    raise ValueError
    except ValueError:
        raise InputError(f"{path} was edited or not written by faceyolo; move it, or choose another --name") from None


def written_files(folder: Path, record: Record) -> list[Path]:
    """The picture or video, and the crops, that a record says were saved inside `folder`."""
    names = [record.get("output"), *(face.get("crop") for face in record.get("faces", []))]
    return [folder / name for name in names if name and not Path(name).anchor and ".." not in Path(name).parts]
