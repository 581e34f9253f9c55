"""Choosing a device, and counting what the machine has, without importing torch where the answer is plain."""

import ctypes
import os
import re
from typing import TYPE_CHECKING

from faceyolo.errors import InputError

if TYPE_CHECKING:
    import torch


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def device_name(spec: "str | int | torch.device | None") -> str:
    """'cpu' or 'cuda:N'. None and '' mean the first CUDA GPU if there is one."""
    text = "" if spec is None else str(spec).strip().lower()
    if text in ("", "cpu"):
        return "cuda:0" if not text and _has_cuda_driver() and gpu_count() else "cpu"
    if not (match := re.fullmatch(r"cuda|(?:cuda:)?([0-9]{1,4})", text)):
        raise InputError(f"unknown device {spec!r}; give 'cpu' or one GPU, such as '0' or 'cuda:0'")
    index, count = int(match[1] or 0), gpu_count()
    if index >= count:
        raise InputError(f"device {spec!r} is not there: found {count} CUDA GPUs; 'cpu' always works")
    return f"cuda:{index}"


def select_device(spec: "str | int | torch.device | None") -> "torch.device":
    import torch

    return torch.device(device_name(spec))
