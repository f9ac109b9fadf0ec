"""A bounded pool of training samples on the device, which worker processes keep filling."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from milliflow_training.train.distributed import Distributed

Block = dict[str, NDArray[Any]]
"""Arrays with a row for each sample. All blocks of a pool have the same shapes."""


class Pool:
    """Holds the latest `capacity` blocks of an endless, numbered sequence, from block `first` on.

    A block's randomness comes from the seed, the process's rank and the block's number. So each
    process draws its own data, and neither the number of workers nor a resumed run changes it.
    """

    def __init__(
        self,
        draw: Callable[[Generator], Block],
        seed: tuple[int, ...],
        first: int,
        capacity: int,
        distributed: Distributed,
    ) -> None:
        self._next, self._capacity, self._device = first, capacity, distributed.device
        self._arrays: dict[str, Tensor] = {}
        loader = DataLoader(
            _Blocks(draw, (*seed, distributed.rank)),
            batch_size=None,
            sampler=itertools.count(first),
            num_workers=distributed.workers,
            pin_memory=self._device.type == "cuda",
        )
        self._blocks = iter(loader)

    def fill(self, last: int) -> dict[str, Tensor]:
        """Load up to block `last`. Sample i of the sequence is row i of each array, modulo rows."""
        while self._next <= last:
            for name, block in next(self._blocks).items():
                if name not in self._arrays:
                    shape = (self._capacity * len(block), *block.shape[1:])
                    self._arrays[name] = block.new_zeros(shape, device=self._device)
                start = self._next % self._capacity * len(block)
                self._arrays[name][start : start + len(block)].copy_(block, non_blocking=True)
            self._next += 1
        return self._arrays


class _Blocks(Dataset[Block]):
    def __init__(self, draw: Callable[[Generator], Block], seed: tuple[int, ...]) -> None:
        self._draw, self._seed = draw, seed

    def __getitem__(self, number: int) -> Block:
        with threadpool_limits(1):  # The simulator's matrices are too small for threads to pay.
            return self._draw(np.random.default_rng([*self._seed, number]))
