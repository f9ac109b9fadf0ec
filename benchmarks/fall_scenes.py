"""Every real fall, joined with what may happen next, through the pipeline with default settings.

    python -m benchmarks.fall_scenes datasets/falls [--model M] [--half first|second]

The dataset needs clips of `fall`, `sit_down`, `stand_up` and `walk`. Other people are cut from the
same radar's clips and moved beside the fall. The fan is made up. Each scene is scored on the falls
that are found in the plain clip, and only the join is artificial.
"""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import tyro
from tqdm import tqdm

from milliflow import Frame, Pipeline
from milliflow.streams import to_results
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.selection import half_of

COMPANION_M = (0.6, 1.0, 2.0)
WRAP_STEP_S = 0.25
_NOTHING = np.empty((0, 5), np.float32)


class Scenes:
    """A scene is a list of clouds, (points, 5), one for each of the radar's frames."""

    def __init__(self, dataset, info, pipeline, rng):
        self._dataset, self._info, self._pipeline, self._rng = dataset, info, pipeline, rng
        self.fall, self.second = _clouds(dataset, info), round(1 / info.period_s)
        self.plain = self.run(self.fall)
        self.place = _centre(self.fall[-2 * self.second :])

    def run(self, clouds, numbers=None):
        numbers = range(len(clouds)) if numbers is None else numbers
        frames = (
            Frame(index * self._info.period_s, cloud[:, :3], cloud[:, 4], cloud[:, 3], number)
            for index, (cloud, number) in enumerate(zip(clouds, numbers, strict=True))
        )
        results = list(to_results(frames, self._pipeline))
        events = [event for result in results for event in result.events if event.cause != "gap"]
        falls = [event.time_s for event in events if event.type == "fall"]
        first = [event.id for event in events if event.type == "fall"][:1]
        closed = any(event.ends in first for event in events)
        return Outcome(falls, bool(falls) and not closed, len(results[-1].people))

    def stirring(self, seconds):
        """The fall, and then its last second over and over."""
        return self.fall + self.fall[-self.second :] * seconds

    def silent(self, seconds):
        return self.fall + [_NOTHING] * (seconds * self.second)

    def rising(self):
        """The fall, and then the same backwards at half its speed."""
        backwards = [cloud * (1, 1, 1, -0.5, 1) for cloud in self.fall[::-1] for _ in range(2)]
        return self.stirring(8) + backwards + backwards[-self.second :] * 3

    def with_companion(self, distance_m):
        """Someone sits down beside the place, keeps still while the other falls, and stands up."""
        place = self._beside(distance_m)
        sits, stands = self._other("sit_down", place, -1), self._other("stand_up", place, 0)
        before = [_NOTHING] * (len(sits) + 2 * self.second)
        fidget = sits[-self.second :] * (len(self.stirring(12)) // self.second + 2)
        return _overlay(
            before + self.stirring(2), sits + fidget + stands + stands[-self.second :] * 5
        )

    def with_helper(self):
        """Someone walks up to the silent body, stays, and walks away again."""
        walk = self._other("walk", self._beside(0.5), -1)
        away = [cloud * (1, 1, 1, -1, 1) for cloud in walk[::-1]]
        return self.silent(8) + walk + walk[-self.second :] * 5 + away

    def with_fan(self, distance_m):
        """It runs throughout, at the height of the person's points before they fell."""
        centre = np.r_[self._beside(distance_m)[:2], _centre(self.fall[: 3 * self.second])[2]]
        clouds = [_NOTHING] * (5 * self.second) + self.silent(30)
        fan = self._rng.normal(np.r_[centre, 0, 8], (0.07, 0.04, 0.07, 0.8, 1), (len(clouds), 6, 5))
        return _overlay(clouds, list(fan))

    def wraps(self):
        """A counter that goes from 255 to 0, at each moment of the 2 s up to the fall's report."""
        for before_s in np.arange(0, 2, WRAP_STEP_S):
            at = round((self.plain.falls_s[0] - before_s) * self.second)
            yield self.run(self.fall, (np.arange(len(self.fall)) - at) % 256)

    def _beside(self, distance_m):
        """At the same range, so that the radar's tilt does not change the heights."""
        return self.place + np.array((distance_m * self._rng.choice((-1, 1)), 0, 0))

    def _other(self, activity, place, end):
        """A clip moved so that it starts (`end` is 0) or ends (-1) at a place."""
        info = self._info
        own = (info.subject, info.mount, activity)
        infos = [i for i in self._dataset.sequences if (i.subject, i.mount, i.activity) == own]
        clouds = _clouds(self._dataset, infos[self._rng.integers(len(infos))])
        moving = [cloud for cloud in clouds if (np.abs(cloud[:, 3]) > 0.2).sum() >= 5]
        shift = place[:2] - _centre(moving[-5:] if end else moving[:5])[:2]
        up_m = shift[1] * np.tan(info.mount.tilt_rad if info.mount else 0)
        return [cloud + np.r_[shift, up_m, 0, 0] for cloud in clouds]


class Outcome(NamedTuple):
    falls_s: list[float]
    stays_open: bool
    """Whether there is a fall, and the first one never ends."""
    people: int
    """In the last frame."""


def _clouds(dataset, info):
    sequence = dataset.load(info)
    return np.split(sequence.cloud, sequence.offsets[1:-1])


def _centre(clouds):
    return np.median(np.concatenate(clouds)[:, :3], axis=0)


def _overlay(one, other):
    pairs = itertools.zip_longest(one, other, fillvalue=_NOTHING)
    return [np.concatenate(pair) for pair in pairs]


def main(
    folder: Path, /, model: str = "ti", half: Literal["first", "second"] | None = None
) -> None:
    dataset, rng, right = Dataset.open(folder), np.random.default_rng(0), defaultdict(list)
    infos = half_of(list(dataset.sequences), half) if half else dataset.sequences
    with Pipeline.load(model) as pipeline:
        for info in tqdm([info for info in infos if info.activity == "fall"], disable=None):
            scenes = Scenes(dataset, info, pipeline, rng)
            right["Found in the plain clip"].append(bool(scenes.plain.falls_s))
            if not scenes.plain.falls_s:
                continue
            stirring = scenes.run(scenes.stirring(60))
            right["Stirs for a minute: stays open"].append(stirring.stays_open)
            right["Stirs for a minute: one person"].append(stirring.people == 1)
            for distance_m in COMPANION_M:
                outcome = scenes.run(scenes.with_companion(distance_m))
                right[f"A companion at {distance_m} m: found"].append(bool(outcome.falls_s))
                if outcome.falls_s:
                    right[f"A companion at {distance_m} m: stays open"].append(outcome.stays_open)
                    right[f"A companion at {distance_m} m: two people"].append(outcome.people == 2)
            right["A helper: stays open"].append(scenes.run(scenes.with_helper()).stays_open)
            fan = scenes.run(scenes.with_fan(0.6))
            right["A fan at 0.6 m: found"].append(bool(fan.falls_s))
            right["A fan at 0.6 m: stays open"] += [fan.stays_open] * bool(fan.falls_s)
            right["A counter wraps: no change"] += [one == scenes.plain for one in scenes.wraps()]
            rising = scenes.run(scenes.rising())
            right["Gets up: ends"].append(bool(rising.falls_s) and not rising.stays_open)
    print("| Scene | Runs | Right |\n|---|---|---|")
    for name, values in right.items():
        print(f"| {name} | {len(values)} | {np.mean(values):.0%} |")


if __name__ == "__main__":
    tyro.cli(main)
