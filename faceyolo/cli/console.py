"""Showing the package's log while a command runs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def printing_log() -> Iterator[None]:
    """Print messages to stdout, above any progress bar."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    log, handler = logging.getLogger("faceyolo"), logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with logging_redirect_tqdm([log]):
            yield
    finally:
        log.removeHandler(handler)
