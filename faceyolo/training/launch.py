"""`--device 0,1`: one process a device, started by torchrun."""

import os
import sys
from typing import Any

from faceyolo.errors import InputError
from faceyolo.inference.device import core_count, device_name
from faceyolo.resources import PACKAGE

SAVING_SECONDS = 300


def launch(flags: dict[str, Any], devices: list[str]) -> int:
    """Run train.py with these flags on each device, and return the exit status. torchrun passes signals on."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    gpus = [name for name in map(device_name, devices) if name != "cpu"]
    if not all(devices) or len(gpus) not in (0, len(devices)) or len(set(gpus)) < len(gpus):
        raise InputError(f"--device {','.join(devices)} should name different GPUs, such as 0,1")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    os.environ.setdefault("OMP_NUM_THREADS", str(1 if gpus else max(core_count() // len(devices), 1)))
    # After SIGTERM, torchrun would kill its processes in 30 s, too soon for a busy machine to save.
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(SAVING_SECONDS))
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={len(devices)}"]
    words = [word for name, value in flags.items() for word in _as_words(name, value)]
    try:
        torchrun.run(torchrun.parse_args([*options, "-m", "--", "faceyolo", "train", *words]))
    except SignalException:
        raise KeyboardInterrupt from None
    except ChildFailedError as failure:  # the process has said why
        return max(failure.get_first_failure()[1].exitcode, 1)
    return 0


def _as_words(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, list):
        return [flag, *map(str, value)]
    return [flag] if value is True else [f"{flag}={value}"]
