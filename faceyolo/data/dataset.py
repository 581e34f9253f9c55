"""From `--data` to a `Dataset`: find the splits, read their labels, agree on classes and landmarks, repair."""

import os
import sys
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceyolo import resources
from faceyolo.config.data import DataConfig, load_data_config
from faceyolo.data.formats.table import LabelTable, with_landmark_count
from faceyolo.data.records import Dataset, LabelledImage
from faceyolo.data.repair import repair
from faceyolo.data.report import Finding, summarise
from faceyolo.data.sources import find_ground_truth, find_splits, read_source
from faceyolo.errors import InputError
from faceyolo.files import user_path


def load_dataset(path: str | Path, single_class: bool = False) -> Dataset:
    """The data set of a data YAML, a data set folder or one label list. Repairs are summed up on stderr."""
    dataset, findings = read_dataset(path, single_class)
    if findings:
        lines = [f"Reading {path} (`faceyolo check` lists each case):", *summarise(findings)]
        print("\n  ".join(lines), file=sys.stderr)
    return dataset


def read_dataset(path: str | Path, single_class: bool = False) -> tuple[Dataset, list[Finding]]:
    """The data set, and everything in it that was repaired or left out."""
    path = _find_data(path)
    config, sources = _find_sources(path)
    findings: list[Finding] = []
    tables = [
        (split, source, read_source(source, config.landmarks, findings))
        for split, entries in sources.items()
        for source in entries
    ]
    names = ["face"] if single_class else _class_names(config, [table for _, _, table in tables])
    landmarks = _landmark_count(path, [table for _, _, table in tables])
    if landmarks and config.flip_idx is not None and len(config.flip_idx) != landmarks:
        raise InputError(f"{path}: flip_idx has {len(config.flip_idx)} entries, but faces have {landmarks} landmarks")

    images: dict[str, list[LabelledImage]] = {"train": [], "val": []}
    for split, source, table in tables:
        labels = np.zeros_like(table.faces.labels) if single_class else _class_numbers(table, names)
        faces = replace(with_landmark_count(table.faces, landmarks), labels=labels)
        usable = repair(replace(table, faces=faces), findings)
        if not usable:
            reason = f"for example {findings[-1]}" if table.pictures else "is it a data set's folder or label list?"
            raise InputError(f"{source} has no usable pictures; {reason}")
        images[split] += usable
    train, val = images["train"], images["val"]
    ground_truth = find_ground_truth(val[0].path) if val else None
    return Dataset(train, val, names, landmarks, config.flip_idx if landmarks else None, ground_truth), findings


def _find_data(name: str | Path) -> Path:
    path = Path(os.path.abspath(user_path(name)))  # noqa: PTH100 (links stay links)
    if (path / "data.yaml").is_file():
        return path / "data.yaml"
    return path if path.exists() else resources.find(name, "data", ".yaml")


def _find_sources(path: Path) -> tuple[DataConfig, dict[str, list[Path]]]:
    if path.is_dir():
        return DataConfig(path=str(path)), find_splits(path)
    if path.suffix.lower() in (".txt", ".json"):
        return DataConfig(path=str(path)), {"train": [path]}
    config = load_data_config(path)
    if not (config.train or config.val):
        return config, find_splits(config.locate("", path))
    entries = {"train": config.train, "val": config.val}
    return config, {split: [config.locate(entry, path) for entry in entries[split]] for split in entries}


def _class_names(config: DataConfig, tables: list[LabelTable]) -> list[str]:
    spellings: dict[str, str] = {}
    for name in (name for table in tables for name in table.names or ()):
        spellings.setdefault(_plain(name), name)
    stated = list(spellings.values())
    if config.names or (stated and config.nc in (None, len(stated))):
        return config.names or stated
    count = config.nc or 1 + max(int(table.faces.labels.max(initial=0)) for table in tables)
    return ["face"] if count == 1 else [f"class{number}" for number in range(count)]


def _class_numbers(table: LabelTable, names: list[str]) -> np.ndarray:
    labels = table.faces.labels
    if table.names and not len(table.names) == len(names) == 1:
        numbers = {_plain(name): number for number, name in enumerate(names)}
        matched = np.array([numbers.get(_plain(name), -1) for name in table.names])[labels]
        if (matched < 0).any():
            name = table.names[labels[matched.argmin()]]
            table.refuse(matched < 0, f"its category {name!r} is not among the data YAML's `names`")
        return matched
    table.refuse(
        labels >= len(names),
        f"this class is past the last one, {len(names) - 1}; classes count from 0, and `names` must list them all",
    )
    return labels


def _plain(name: str) -> str:
    """A class's name without what cannot be seen: blanks around it, and how its accents are stored."""
    return unicodedata.normalize("NFC", name.strip())


def _landmark_count(path: Path, tables: list[LabelTable]) -> int:
    counts = {table.faces.visible.shape[1] for table in tables if table.faces.visible.any()}
    if len(counts) > 1:
        raise InputError(f"{path}: its label files have different numbers of landmarks: {sorted(counts)}")
    return max(counts, default=0)
