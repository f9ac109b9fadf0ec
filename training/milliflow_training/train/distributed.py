"""The processes that train together: one, or those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import torch
from torch import Tensor, distributed, nn

from milliflow.errors import InputError

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Distributed:
    """The processes split a recipe's batch, so their number changes the speed and not the run."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1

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

    def wrap(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module)


@contextmanager
def init_distributed(choice: Literal["auto", "cpu", "cuda"]) -> Iterator[Distributed]:
    cuda = choice != "cpu" and torch.cuda.is_available()
    if choice == "cuda" and not cuda:
        raise InputError("PyTorch finds no CUDA device. Use --device cpu")
    device = torch.device("cpu")
    if cuda:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Distributed(device)
        return
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield Distributed(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
