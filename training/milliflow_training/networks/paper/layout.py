"""Two ways to lay out a batch of frames, so that the network is written once.

`Packed` lists only the points and the neighbours that exist, and so does no work on padding.
`Padded` has the static shapes that an exported graph needs.
"""

from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference.neighbours import PATCH, SAMPLES

_EXCLUDED = -1e4


class Pairs(Protocol):
    """Points, called centres, each with its neighbours."""

    offset: Tensor
    """Each pair's neighbour less its centre."""

    def centres(self, values: Tensor) -> Tensor:
        """From values per point to values per pair."""

    def neighbours(self, values: Tensor) -> Tensor: ...

    def peak(self, values: Tensor) -> Tensor:
        """From values per pair, none negative, to values per centre."""

    def total(self, values: Tensor) -> Tensor: ...


class Frames(Protocol):
    """Points, each in one frame."""

    cloud: Tensor
    """The columns of `milliflow.preprocess.points`, with 0 for what is absent."""

    @property
    def balls(self) -> list[Pairs]: ...

    @property
    def patch(self) -> Pairs: ...

    def spread(self, values: Tensor) -> Tensor:
        """From values per frame to values per point."""

    def peak(self, values: Tensor) -> Tensor:
        """From values per point, none negative, to values per frame. An empty frame gives 0."""

    def blend(self, values: Tensor, scores: Tensor) -> Tensor:
        """Each frame's mean, weighted by the softmax of one score per point."""


class PackedPairs:
    def __init__(self, table: Tensor, first: Tensor, centres: Tensor, neighbours: Tensor) -> None:
        """`first` is the row of `neighbours` from which each row of `table` counts."""
        self._count = len(table)
        self._centre, column = table.nonzero(as_tuple=True)
        self._neighbour = table[self._centre, column].long() - 1 + first[self._centre]
        self.offset = neighbours[self._neighbour, :3] - centres[self._centre, :3]

    def centres(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._centre)

    def neighbours(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._neighbour)

    def peak(self, values: Tensor) -> Tensor:
        return _peak(values, self._centre, self._count)

    def total(self, values: Tensor) -> Tensor:
        return _total(values, self._centre, self._count)


class PaddedPairs:
    def __init__(self, table: Tensor, centres: Tensor, neighbours: Tensor) -> None:
        frames, slots, _ = table.shape
        first = slots * torch.arange(int(frames), device=table.device).view(-1, 1, 1)
        self._neighbour = (table - 1).clamp(0, int(slots) - 1).long() + first
        self._valid = table.clamp(0, 1)[..., None]
        self.offset = self.neighbours(neighbours[..., :3]) - self.centres(centres[..., :3])

    def centres(self, values: Tensor) -> Tensor:
        return values[:, :, None]

    def neighbours(self, values: Tensor) -> Tensor:
        return functional.embedding(self._neighbour, values.flatten(0, 1))

    def peak(self, values: Tensor) -> Tensor:
        return (values * self._valid).amax(2)

    def total(self, values: Tensor) -> Tensor:
        return (values * self._valid).sum(2)


_Kind = TypeVar("_Kind", PackedPairs, PaddedPairs)


class _Neighbourhoods(Generic[_Kind]):
    _own: list[_Kind]

    @property
    def balls(self) -> list[Pairs]:
        return list(self._own[:-1])

    @property
    def patch(self) -> Pairs:
        return self._own[-1]


class Packed(_Neighbourhoods[PackedPairs]):
    """Values are (points, width), with the frames end to end."""

    def __init__(self, cloud: Tensor, counts: Tensor, own: Tensor) -> None:
        self.cloud, self.frames = cloud, len(counts)
        self.frame = torch.repeat_interleave(counts)
        self.first = counts.cumsum(0) - counts
        tables = own.split([*SAMPLES, PATCH], -1)
        self._own = [PackedPairs(table, self.first[self.frame], cloud, cloud) for table in tables]

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.frame)

    def peak(self, values: Tensor) -> Tensor:
        return _peak(values, self.frame, self.frames)

    def total(self, values: Tensor) -> Tensor:
        return _total(values, self.frame, self.frames)

    def blend(self, values: Tensor, scores: Tensor) -> Tensor:
        scores = scores.float()
        top = scores.new_zeros(self.frames).scatter_reduce(
            0, self.frame, scores.detach()[:, 0], "amax", include_self=False
        )
        weights = (scores - self.spread(top)[:, None]).exp()
        return self.total(values * (weights / self.spread(self.total(weights))))


class Padded(_Neighbourhoods[PaddedPairs]):
    """Values are (frames, slots, width)."""

    def __init__(self, cloud: Tensor, mask: Tensor, own: Tensor) -> None:
        self.cloud, self._mask = cloud, mask[..., None]
        self._own = [PaddedPairs(table, cloud, cloud) for table in own.split([*SAMPLES, PATCH], -1)]

    def spread(self, values: Tensor) -> Tensor:
        return values[:, None]

    def peak(self, values: Tensor) -> Tensor:
        return (values * self._mask).amax(1)

    def blend(self, values: Tensor, scores: Tensor) -> Tensor:
        weights = functional.softmax(scores + (1 - self._mask) * _EXCLUDED, 1)
        return (values * (weights * self._mask)).sum(1)


def _peak(values: Tensor, group: Tensor, groups: int) -> Tensor:
    index = group[:, None].expand_as(values)
    return values.new_zeros(groups, values.shape[1]).scatter_reduce(0, index, values, "amax")


def _total(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, values.shape[1]).index_add(0, group, values)
