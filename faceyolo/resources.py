"""Finding the model YAML, recipes and weights that ship with faceyolo."""

from pathlib import Path

from faceyolo.errors import InputError, unknown
from faceyolo.files import user_path

PACKAGE = Path(__file__).parent
# A wheel carries the shipped files inside the package; a clone has them at its top level.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def find(name: str | Path, folder: str, suffix: str) -> Path:
    """The file at `name`, else the shipped one that `yolov5s`, `yolov5s.yaml` or `models/yolov5s.yaml` stands for."""
    path = user_path(name)
    if path.is_file():
        return path
    if path.is_dir():
        raise InputError(f"{name} is a folder; expected a {suffix} file")
    if path.parent not in (Path(), Path(folder)):
        raise InputError(f"{name} does not exist")
    shipped = {file.name: file for file in (SHIPPED / folder).glob(f"*{suffix}")}
    if found := shipped.get(path.name.removesuffix(suffix) + suffix):
        return found
    raise InputError(f"{name} does not exist, and is an {unknown('shipped file', path.name, shipped)}")
