"""Opening any `torch.save` file without importing or calling what it names."""

import threading
import zipfile
from pathlib import Path
from typing import Any

import torch

from faceyolo.errors import InputError

MAX_UNPACKED_BYTES = 16 << 30
MAX_PICKLE_BYTES = 64 << 20
MAX_NAMES = 500

# torch keeps one allow-list for the whole process.
_allow_list_lock = threading.Lock()


class StandIn:
    """Takes the place of a class or function that a pickle names. It keeps the object's attributes and does nothing."""

    attributes: dict[str, Any]

    def __new__(cls, *args: Any) -> "StandIn":
        instance = super().__new__(cls)
        instance.attributes = {}
        return instance

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.attributes = state

    @property
    def kind(self) -> str:
        return type(self).__name__


def read_pickle(path: Path) -> Any:
    """The file's tensors and plain values, with a `StandIn` for every other object."""
    with path.open("rb") as file, _allow_list_lock:
        try:
            _check_archive(zipfile.ZipFile(file))
            file.seek(0)
            names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            if len(names) > MAX_NAMES:
                raise InputError(f"it names {len(names):,} classes; the limit is {MAX_NAMES}")
            file.seek(0)
            stand_ins: list[Any] = [(type(name.rpartition(".")[2], (StandIn,), {}), name) for name in names]
            with torch.serialization.safe_globals(stand_ins):
                return torch.load(file, map_location="cpu", weights_only=True)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except zipfile.BadZipFile:
            raise InputError(
                f"{path} is not a checkpoint of PyTorch 1.6 or later, or is cut short; "
                "give the .pt file that training wrote, or download it again"
            ) from None
        except Exception as error:  # A foreign or damaged pickle can fail in any way.
            raise InputError(
                f"{path} is not a faceyolo or YOLOv5 checkpoint: it is damaged, is another kind of file such as "
                f"TorchScript, or would have to run code to load ({type(error).__name__})"
            ) from None


def _check_archive(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    if any(member.filename.endswith(".pkl") and member.file_size > MAX_PICKLE_BYTES for member in members):
        raise InputError(f"apart from its tensors it holds more than the limit of {MAX_PICKLE_BYTES:,} bytes")
    # torch does not verify checksums, so damaged weights would load.
    if archive.testzip() is not None:
        raise InputError("it is damaged (a checksum is wrong); copy or download it again")
