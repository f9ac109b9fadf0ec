"""Episodes as padded tensors, and the batches that walk through a pool of them."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from milliflow.body.skeleton import JOINTS, PARTS, mirrored
from milliflow.inference import features
from milliflow_training.labels import NO_PART
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.episodes import Episode
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.edge.sources import EpisodeSources
from milliflow_training.train.pool import Block, Pool
from milliflow_training.train.task import Tensors

_FULL_CLOUD_STEPS = 10
"""One step in this many has as many points as the exported graph takes."""
_BLOCK_EPISODES = 8


def pad(episodes: Sequence[Episode], slots: int) -> Block:
    """The fields of `Episode` as (episodes, frames, ...), with a `mask` in place of `counts`.

    Per-point fields gain an axis of `slots`. They are in half precision, to halve the traffic.
    """
    columns = dict(zip(Episode._fields, zip(*episodes, strict=True), strict=True))
    mask = np.arange(slots) < np.stack(columns.pop("counts"))[..., None]
    block: Block = {"mask": mask}
    for name, filler in (
        ("points", np.float16(0)),
        ("flow", np.float16("nan")),
        ("part", np.int8(NO_PART)),
    ):
        rows = np.concatenate(columns.pop(name))
        block[name] = np.full((*mask.shape, *rows.shape[1:]), filler)
        block[name][mask] = rows
    return block | {name: np.stack(column) for name, column in columns.items()}


def cut(padded: Tensors, episodes: Tensor, frames: Tensor) -> Tensors:
    """A batch, as (frames, clips, ...), from the rows `episodes`, (clips,), of padded episodes.

    `frames` is (frames, clips) or (frames, 1). The last frame is there only as a target.
    """
    batch = {name: array[episodes, frames] for name, array in padded.items()}
    return batch | {name: batch[name].float() for name in ("points", "flow", "mask")}


class Mirror:
    """Reflects clips along the radar's axis, with left and right swapped."""

    def __init__(self, classes: tuple[str, ...], device: torch.device) -> None:
        def counterparts(names: Sequence[str]) -> list[int]:
            return [
                names.index(mirrored(n)) if mirrored(n) in names else i for i, n in enumerate(names)
            ]

        def signs(size: int, *negated: slice) -> Tensor:
            starts = [columns.start for columns in negated]
            return tensor([-1.0 if column in starts else 1.0 for column in range(size)])

        tensor = functools.partial(torch.tensor, device=device)
        self._joints, self._classes = (
            tensor(counterparts(JOINTS)),
            tensor(counterparts(classes) or [0]),
        )
        self._parts = tensor([*counterparts(PARTS), NO_PART], dtype=torch.int8)
        self._has_counterpart = tensor([mirrored(name) in classes for name in classes] or [False])
        self._xyz = signs(3, features.POSITION)
        self._points = signs(features.POINT_FEATURES, features.POSITION, features.RADIAL_VELOCITY)
        self._context = signs(
            features.PLACED_CONTEXT_FEATURES, features.SHIFT, features.VELOCITY, features.PLACE
        )

    def __call__(self, batch: Tensors, chosen: Tensor) -> Tensors:
        """The batch, with the clips that are `chosen`, (clips,), mirrored."""
        images = {
            "points": batch["points"] * self._points,
            "flow": batch["flow"] * self._xyz,
            "part": self._parts[batch["part"].long()],
            "context": batch["context"] * self._context,
            "joints": batch["joints"][:, :, self._joints] * self._xyz,
            "joint_flow": batch["joint_flow"][:, :, self._joints] * self._xyz,
            "heading": batch["heading"] * self._xyz[:2],
            "activity": batch["activity"][..., self._classes] & self._has_counterpart,
        }
        return batch | {
            name: torch.where(chosen.view(-1, *[1] * (image.ndim - 2)), image, batch[name])
            for name, image in images.items()
        }


def training_batches(
    sources: EpisodeSources, recipe: EdgeRecipe, step: int, distributed: Distributed
) -> Iterator[Tensors]:
    """Each also has `continues`, (clips,): whether a row goes on from its shape's last batch."""
    slots, schedule = recipe.network.points, recipe.schedule
    period = _FULL_CLOUD_STEPS if schedule.points < slots else 1
    few_workers = replace(distributed, workers=math.ceil(distributed.workers / period))
    full = _Walk(sources, recipe, slots, step // period, few_workers)
    usual = full
    if period > 1:
        usual = _Walk(sources, recipe, schedule.points, step - step // period, distributed)
    while True:
        if step % schedule.checkpoint_steps == 0:  # A checkpoint holds no recurrent state.
            usual.has_state = full.has_state = False
        step += 1
        yield (usual if step % period else full).next_batch()


class _Walk:
    """Each row of the batch walks through one episode, clip by clip, and then takes another.

    Rows are out of phase, so that every batch has both cold starts and long histories. Walks are
    numbered in the order in which they begin, and that number says which episode each one takes.
    """

    def __init__(
        self,
        sources: EpisodeSources,
        recipe: EdgeRecipe,
        slots: int,
        step: int,
        distributed: Distributed,
    ) -> None:
        self._schedule, self._step = recipe.schedule, step
        self._mirrored_share = recipe.augment.mirror
        self.has_state = False
        device = distributed.device
        self._mirror = Mirror(sources.data.classes, device)
        self._rows = torch.arange(len(distributed.share(recipe.schedule.clips)), device=device)
        self._frames = torch.arange(recipe.schedule.clip_frames + 1, device=device)[:, None]
        # An episode's uses are this many episodes apart, so that no batch has one twice.
        self._spacing = len(self._rows)
        capacity = (recipe.schedule.reuse * self._spacing + 1) // _BLOCK_EPISODES + 2
        draw = functools.partial(_draw_block, sources, slots)
        first = max(self._newest_block() - capacity + 1, 0)
        self._pool = Pool(draw, (recipe.seed, slots), first, capacity, distributed)

    def next_batch(self) -> Tensors:
        schedule, rows = self._schedule, len(self._rows)
        padded = self._pool.fill(self._newest_block())
        clock = self._step + (rows - 1 - self._rows) * schedule.episode_clips // rows
        walk, clip = (
            clock // schedule.episode_clips * rows + self._rows,
            clock % schedule.episode_clips,
        )
        use = walk % schedule.reuse
        episode = walk // schedule.reuse + use * self._spacing
        batch = cut(
            padded, episode % len(padded["mask"]), clip * schedule.clip_frames + self._frames
        )
        # Every second use of an episode is mirrored, for an even spread of the episodes.
        in_spread = (episode * 0.618 % 1) < 2 * self._mirrored_share
        batch = self._mirror(batch, ((episode + use) % 2 == 1) & in_spread)
        batch["continues"] = (clip > 0) & self.has_state
        self._step, self.has_state = self._step + 1, True
        return batch

    def _newest_block(self) -> int:
        """The last block that this step can need."""
        schedule, rows = self._schedule, len(self._rows)
        walk = rows + -(-self._step * rows // schedule.episode_clips)
        return (walk // schedule.reuse + (schedule.reuse - 1) * self._spacing) // _BLOCK_EPISODES


def _draw_block(sources: EpisodeSources, slots: int, rng: Generator) -> Block:
    return pad([sources.draw(slots, rng) for _ in range(_BLOCK_EPISODES)], slots)
