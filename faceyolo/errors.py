"""The error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, flag or setting is at fault. The message names it; commands print it without a traceback."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """An error for a mistyped name that offers the nearest valid one, or all of them."""
    choices = sorted(valid)
    spellings = {choice.lower(): choice for choice in choices}
    nearest = [spellings[match] for match in get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.5)]
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(choices) or 'none'}"
    return InputError(f"unknown {kind} {name!r}; {advice}")
