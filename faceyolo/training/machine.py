"""Fitting a run to the machine. Nothing here changes what is learned."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from faceyolo.errors import InputError
from faceyolo.inference.device import core_count
from faceyolo.training.ranks import Ranks

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def tune(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if platform.libc_ver()[0] == "glibc":
        # glibc hands every large tensor and decoded picture back to the kernel, which must then clear those pages
        # again each step. Forked loader workers inherit this setting.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def explaining_memory_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch has an error class for a GPU's memory, but only a message for the CPU's.
        if not (isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)):
            raise
        raise InputError(
            f"out of memory ({str(error).split('. If ')[0][:200] or 'on the host'}). Checkpoints are untouched. "
            "Train with a smaller --batch-size or --img-size; --weights takes up an earlier run's last.pt"
        ) from None


def cache_budget(gigabytes: float | None) -> int:
    """Bytes for decoded pictures: as asked, or half of the memory that is free, within any container's limit."""
    if gigabytes is not None:
        return int(gigabytes * 1e9)
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit != "max")]) // 2


def default_workers(ranks: Ranks) -> int:
    """On a CPU the network needs every core, and a loader beside it would stall its threads."""
    return min(core_count() // ranks.on_this_machine, 8) if ranks.device.type == "cuda" else 0
