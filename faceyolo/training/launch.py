"""`--device 0,1`: one process a device, started by torchrun."""

import os
import sys
from typing import Any, NoReturn

from faceyolo.errors import InputError
from faceyolo.inference.device import device_name
from faceyolo.resources import PACKAGE


def launch(flags: dict[str, Any], devices: list[str]) -> NoReturn:
    """Become torchrun, so that signals and the exit status are its own."""
    gpus = [name for name in map(device_name, devices) if name != "cpu"]
    if not all(devices) or len(gpus) not in (0, len(devices)) or len(set(gpus)) < len(gpus):
        raise InputError(f"--device {','.join(devices)} should name different GPUs, such as 0,1")
    words = []
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        words += (
            [flag] if value is True else [flag, *map(str, value)] if isinstance(value, list) else [f"{flag}={value}"]
        )
    search_path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={len(devices)}",
    ]
    command = [sys.executable, *torchrun, "-m", "--", "faceyolo", "train", *words]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search_path})
