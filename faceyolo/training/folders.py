"""A run's folder: which files are ours, and that only one run writes them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from faceyolo import resources
from faceyolo.errors import InputError
from faceyolo.files import new_run_folder
from faceyolo.training.ranks import Ranks
from faceyolo.training.settings import Settings

LAST, BEST = "weights/last.pt", "weights/best.pt"
_LOGS = ("results.csv", "results.png", "train_batch[0-9].jpg", "events.out.tfevents.*")
# opt.yaml marks a folder as a run's, so it is written first and removed last.
OUTPUTS = (LAST, BEST, *_LOGS, "model.yaml", "hyp.yaml", "opt.yaml")
LOCK_PATIENCE = 6.0  # seconds; the loader workers of a killed run may hold its lock for five


def create(settings: Settings) -> Path:
    """A new folder or, with --exist-ok, one in which nothing but an earlier run would be replaced."""
    folder = new_run_folder(Path(settings.project), settings.name, settings.exist_ok)
    inputs = [resources.find(name, "weights", ".pt") for name in (settings.weights, settings.backbone) if name]
    inputs += [Path(name) for name in (settings.cfg, settings.hyp, settings.data) if name]
    for path in _outputs(folder):
        if path.resolve() in {source.resolve() for source in inputs}:
            raise InputError(f"this run would overwrite its own input, {path}; choose another --name")
        if not (folder / "opt.yaml").exists():
            raise InputError(f"this run would overwrite {path}, which no earlier run wrote; choose another --name")
    return folder


@contextmanager
def held(folder: Path, ranks: Ranks) -> Iterator[None]:
    """Keep other runs out, and sweep up after one that was killed. The lock ends with the process."""

    def take() -> None:
        try:
            locks.enter_context(FileLock(folder / ".lock", timeout=LOCK_PATIENCE))
        except Timeout:
            raise InputError(f"another run is still training in {folder}; stop it, or choose another run") from None
        for output in map(Path, OUTPUTS):
            for partial in (folder / output.parent).glob(f".{output.stem}.*.partial{output.suffix}"):
                partial.unlink()

    with ExitStack() as locks:
        ranks.by_leader(take)
        yield


def clear(folder: Path) -> None:
    """Remove an earlier run's files, lest its best.pt or its curves pass for the new run's."""
    for path in _outputs(folder):
        path.unlink()


def _outputs(folder: Path) -> list[Path]:
    return [path for pattern in OUTPUTS for path in folder.glob(pattern)]
