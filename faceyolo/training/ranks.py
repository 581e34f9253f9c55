"""The processes of one run. Alone, every method here is the obvious no-op."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed as dist

from faceyolo.errors import InputError
from faceyolo.inference.device import device_name, select_device

Value = TypeVar("Value")


class SeveralDevicesError(InputError):
    """One process was asked to train on several devices. The command line answers by starting one for each."""

    def __init__(self, spec: str) -> None:
        super().__init__(f"device {spec} needs a process for each device: use train.py, or start yours with torchrun")
        self.devices = spec.split(",")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1
    on_this_machine: int = 1
    host_group: Any = None  # talks over gloo, so that agreeing on something never stalls a GPU
    launcher: int | None = None  # torchrun's process id

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes and prints."""
        return self.rank == 0

    @property
    def gpus(self) -> int:
        return self.count if self.device.type == "cuda" else 0

    @property
    def orphaned(self) -> bool:
        """Whether torchrun was killed, which leaves its processes running."""
        return self.launcher not in (None, os.getppid())

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value, self.host_group)
        return values

    def largest(self, *values: float) -> list[float]:
        numbers = torch.tensor(values, dtype=torch.float64, device="cpu")
        if self.count > 1:
            dist.all_reduce(numbers, dist.ReduceOp.MAX, self.host_group)
        return numbers.tolist()

    def by_leader(self, work: Callable[[], Value]) -> Value:
        """Do `work` once, and give every rank its result or its error."""
        try:
            outcome: Any = work() if self.leads else None
        except (InputError, OSError) as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@contextmanager
def joined_ranks(device_spec: str) -> Iterator[Ranks]:
    """Join the other processes if torchrun started this one. `device_spec` is '', 'cpu' or GPU numbers."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        if "," in device_spec and "WORLD_SIZE" not in os.environ:
            raise SeveralDevicesError(device_spec)
        yield Ranks(select_device(device_spec))
        return
    local_rank, local_count = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    if device_spec:
        specs = ["cpu"] * local_count if device_spec == "cpu" else device_spec.split(",")
    else:
        specs = ["cpu" if device_name("") == "cpu" else str(index) for index in range(local_count)]
    if len(specs) != local_count:
        raise InputError(f"--device {device_spec} does not name one device for each of {local_count} processes")
    device = select_device(specs[local_rank])
    if device.type == "cuda":
        torch.cuda.set_device(device)
    patience = timedelta(hours=1)
    launcher = os.getppid() if dist.is_torchelastic_launched() else None
    dist.init_process_group("nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo", timeout=patience)
    try:
        host_group = dist.new_group(backend="gloo", timeout=patience)
        yield Ranks(device, dist.get_rank(), dist.get_world_size(), local_count, host_group, launcher)
    finally:
        dist.destroy_process_group()
