"""Flags as yolov5-face users type them."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Number = TypeVar("Number", int, float)


class Parser(argparse.ArgumentParser):
    """Declare flags with hyphens: `--img_size` and the prefix `--img` then both mean `--img-size`."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.refused: dict[str, str] = {}

    def refuse(self, flag: str, advice: str) -> None:
        """Stop on a flag that faceyolo does not implement, and say what to use instead."""
        self.refused[flag] = advice

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words = []
        for word in sys.argv[1:] if args is None else args:
            flag, equals, value = word.partition("=")
            if flag.startswith("--"):
                flag = flag.replace("_", "-")
            if flag in self.refused:
                self.error(f"{flag} is not supported: {self.refused[flag]}")
            words.append(flag + equals + value)
        return super().parse_known_args(words, namespace)


def within(kind: type[Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    """An argparse type for a finite number from `low` to `high`."""

    def number(text: str) -> Number:
        value = kind(text)
        if not (low <= value <= high and value != math.inf):
            wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text}")
        return value

    return number
