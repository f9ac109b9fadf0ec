from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch

from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.batch import training_batches
from milliflow_training.train.edge.episodes import Episode
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.task import TrainingData


class MarkedEpisodes:
    """`fall` has each frame's index plus a fraction that marks the episode. All face along +x."""

    data = TrainingData("ti", 0.1, [])

    def __init__(self, frames):
        self.frames = frames

    def draw(self, slots, rng):
        def blank(*shape, dtype=np.float32):
            return np.zeros((self.frames, *shape), dtype)

        fall = np.arange(self.frames) + rng.random()
        flags = [blank(columns, dtype=bool) for columns in (1, 5, 1)]
        return Episode(
            blank(11), blank(3), blank(dtype=int), blank(dtype=int) + 1, blank(16), blank(14, 3),
            blank(14, 3), blank(2) + 1, *flags[:2], fall, flags[2],
        )  # fmt: skip


def batches(count, step=0, distributed=None, **schedule):
    schedule = {"clips": 5, "clip_frames": 2, "episode_clips": 3} | schedule
    recipe = EdgeRecipe(name="a", data=[{"path": ""}], network={"points": 4}, schedule=schedule)
    sources = MarkedEpisodes(2 * schedule["episode_clips"] + 1)
    return list(
        islice(training_batches(sources, recipe, step, distributed or Distributed()), count)
    )


@pytest.mark.parametrize(
    ("clips", "episode_clips", "reuse"), [(5, 3, 4), (2, 6, 2), (24, 6, 3), (7, 1, 1)]
)
def test_rows_walk_through_whole_episodes_and_each_is_used_as_often_as_asked(
    clips, episode_clips, reuse
):
    drawn = batches(200, clips=clips, episode_clips=episode_clips, reuse=reuse)
    frames = torch.stack([batch["fall"] for batch in drawn])
    continues = torch.stack([batch["continues"] for batch in drawn])
    assert torch.equal(frames[1:, 0] == frames[:-1, -1], continues[1:])
    assert (frames[1:, 0][~continues[1:]] < 1).all()
    assert all(len(set((row[0] % 1).tolist())) == clips for row in frames)
    starts = frames[:, 0] < 1
    uses = Counter(frames[:, 0][starts].tolist())
    assert max(uses.values()) == reuse == np.median(list(uses.values()))
    facing = torch.stack([batch["heading"][0, :, 0] for batch in drawn])
    assert abs(facing[starts].mean()) < 0.1


def test_batches_are_the_same_from_any_checkpoint_and_with_any_workers():
    settings = {"points": 2, "checkpoint_steps": 23}
    whole = batches(60, **settings)
    assert Counter(batch["mask"].shape[2] for batch in whole) == {2: 54, 4: 6}
    resumed = batches(14, 46, Distributed(workers=2), **settings)
    torch.testing.assert_close(resumed, whole[46:], rtol=0, atol=0, equal_nan=True)


def test_each_process_draws_its_own_episodes():
    first, second = (
        {
            mark
            for batch in batches(20, 0, Distributed(rank=rank, size=2))
            for mark in batch["fall"][0].tolist()
        }
        for rank in (0, 1)
    )
    assert len(first) > len(second) > 10 and not first & second
