"""The processes that train together: one, or those that `torchrun` started."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import joblib
import torch
from torch import Tensor, distributed

from milliflow.errors import InputError

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Distributed:
    """The processes split a recipe's batch, and average their gradients."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1
    workers: int = 0
    """How many worker processes draw this one's data. With none, it draws its own."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, clips: int) -> range:
        """This process's clips of a batch."""
        if clips < self.size:
            raise InputError(f"{self.size} processes cannot share {clips} clips")
        return range(self.rank, clips, self.size)

    def mean(self, value: Tensor) -> Tensor:
        value = value.detach().float().clone()
        if self.size > 1:
            distributed.all_reduce(value)
        return value / self.size

    def ratio(self, total: Tensor, count: Tensor) -> Tensor:
        """A loss term whose mean over the processes is the sum of totals over that of counts."""
        return total / self.mean(count).clamp(min=1e-6)

    def broadcast(self, item: _Item) -> _Item:
        """The main process's `item`, in every process."""
        box = [item]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, with one exchange for all."""
        if self.size > 1:
            means = self.mean(torch.cat([tensor.flatten() for tensor in tensors]))
            sizes = [tensor.numel() for tensor in tensors]
            for tensor, mean in zip(tensors, means.split(sizes), strict=True):
                tensor.copy_(mean.view_as(tensor))


@contextmanager
def init_distributed(
    choice: Literal["auto", "cpu", "cuda"], workers: int | None = None
) -> Iterator[Distributed]:
    """By default, the cores that training leaves free each get a worker."""
    cuda = choice != "cpu" and torch.cuda.is_available()
    if choice == "cuda" and not cuda:
        raise InputError("PyTorch finds no CUDA device. Use --device cpu")
    if workers is not None and workers < 0:
        raise InputError(f"--workers must be 0 or more, not {workers}")
    device = torch.device("cpu")
    if cuda:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if workers is None:
        cores = joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        # A CPU takes several times as long to train on an episode as to simulate it.
        workers = max(cores - 1, 0) if cuda else (cores + 2) // 4
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Distributed(device, workers=workers)
        return
    # Optimizers import this module, whose default arguments would hold the group for ever. Gloo's
    # threads would then outlive it, and now and then abort the process as Python exits.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield Distributed(device, distributed.get_rank(), distributed.get_world_size(), workers)
    finally:
        distributed.destroy_process_group()
