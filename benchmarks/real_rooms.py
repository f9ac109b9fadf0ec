"""Real recordings under settings that `evaluate` does not vary.

    python -m benchmarks.real_rooms datasets [--model M] [--parts sensitivity mounts ...]

The folder holds the imported `falls`, `gait`, `still`, `ghosts` and `things`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal, get_args

import numpy as np
import tyro

from milliflow import Config, Frame, Pipeline, Result
from milliflow.config import Mount
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import SequenceInfo
from milliflow_training.datasets.store import Dataset

Part = Literal["sensitivity", "mounts", "things", "silence", "floor"]

LOOPS = 5
SILENCE_S = 70
"""Longer than the time to a long lie."""
TI_SAMPLE = Mount(position_m=(0, 0, 2), tilt_rad=math.radians(15), provisional=True)
"""The `sensorPosition` of TI's sample `.cfg`, as milliflow adopts it."""
FLOOR_MOVER = Mount(position_m=(0, 0, 0.5), tilt_rad=math.radians(14))
"""The recordings name no mount. This one is fitted to the plane of the mover's own points."""


def main(datasets: Path, /, model: str = "ti", parts: Sequence[Part] = get_args(Part)) -> None:
    falls, things = Dataset.open(datasets / "falls"), Dataset.open(datasets / "things")
    drops = [info for info in falls.sequences if info.activity == "fall"]
    others = [info for info in falls.sequences if info.activity != "fall"]
    if "sensitivity" in parts:
        rooms = [Dataset.open(datasets / name) for name in ("gait", "still", "ghosts")]
        for level in ("low", "normal", "high"):
            config = Config(room={"fall_sensitivity": level})
            found, false = (raised(runs(falls, some, model, config)) for some in (drops, others))
            more = [c for room in rooms for c in raised(runs(room, room.sequences, model, config))]
            print(
                f"{level}: {len(found)} of {len(drops)} falls, {len(false)} in {len(others)} other"
                f" clips, {len(more)} in gait, still and ghosts. Confidence of the true ones:"
                f" {spread(found)}. Of the false: {spread(false + more)}"
            )
    if "mounts" in parts:
        low = [info for info in drops if info.mount and info.mount.position_m[2] == 1]
        for name, mount in (("no mount", Mount()), ("TI's sample mount", TI_SAMPLE)):
            found = raised(runs(falls, low, model, Config(mount=mount)))
            print(f"Recorded at 1 m, with {name}: {len(found)} of {len(low)} falls")
    if "things" in parts:
        for label, name, mount in (
            ("aircondition", "no mount", Mount()),
            ("toy", "no mount", Mount()),
            ("floor_mover", "no mount", Mount()),
            ("floor_mover", "the fitted mount", FLOOR_MOVER),
        ):
            infos = [info for info in things.sequences if info.activity == label]
            clips = runs(things, infos, model, Config(mount=mount))
            shares = [fmean(bool(result.people) for result in clip) for clip in clips]
            each = ", ".join(f"{share:.0%}" for share in shares)
            print(f"{label}, with {name}: somebody in {fmean(shares):.1%} of frames ({each})")
        for info in (info for info in things.sequences if info.activity == "toy"):
            first_s = first_in_loop_s(list(things.load(info).frames()), model)
            found_at = "nobody" if first_s is None else f"somebody after {first_s:.0f} s"
            print(f"{info.name}, played {LOOPS} times: {found_at}")
    if "silence" in parts:
        silences(falls, Dataset.open(datasets / "ghosts"), things, model)
    if "floor" in parts:
        first_seen_on_floor(falls, drops, model)


def first_seen_on_floor(falls: Dataset, drops: list[SequenceInfo], model: str) -> None:
    """Play only the last second of each fall, forwards and backwards, for two minutes."""
    found = alarms = 0
    for info in drops:
        last = list(falls.load(info).frames())[-round(1 / info.period_s) :]
        frames = (
            replace(frame, time_s=index * info.period_s, number=None)
            for index, frame in enumerate((last[::-1] + last) * 60)
        )
        with Pipeline.load(model, Config(mount=info.mount or Mount())) as pipeline:
            results = list(to_results(frames, pipeline))
        found += any(result.people for result in results)
        alarms += bool(results[-1].fallen)
    print(f"First seen on the floor: of {len(drops)}, {found} are found, {alarms} raise an alarm")


def silences(falls: Dataset, ghosts: Dataset, things: Dataset, model: str) -> None:
    """Who is present after a short clip, and then `SILENCE_S` with no points."""
    with Pipeline.load(model) as pipeline:
        for label, clips in (
            ("sit_down", clips_of(falls, "sit_down")),
            ("stand_up", clips_of(falls, "stand_up")),
            ("4 s of fidgeting", [clip[200:280] for clip in clips_of(ghosts, "restless")]),
        ):
            lost = sum(not then_silence(clip, pipeline)[-1].people for clip in clips)
            print(f"{label}, then no points: {lost} of {len(clips)} rooms end empty")
    with Pipeline.load(model, Config(mount=FLOOR_MOVER)) as pipeline:
        stops = [
            then_silence(clip[:end], pipeline)
            for clip in clips_of(things, "floor_mover")
            for end in range(180, len(clip), 90)
        ]
    occupied = sum(bool(results[-1].people) for results in stops)
    alarms = sum(bool(results[-1].fallen) for results in stops)
    print(f"floor_mover stops, {len(stops)} times: {occupied} end occupied, {alarms} in an alarm")


def clips_of(dataset: Dataset, label: str) -> list[list[Frame]]:
    return [list(dataset.load(i).frames()) for i in dataset.sequences if i.activity == label]


def then_silence(frames: list[Frame], pipeline: Pipeline) -> list[Result]:
    end_s = frames[-1].time_s
    period_s = (end_s - frames[0].time_s) / (len(frames) - 1)
    after = np.arange(period_s, SILENCE_S, period_s).tolist()
    silent = [Frame(end_s + time_s, np.empty((0, 3))) for time_s in after]
    return list(to_results((replace(one, number=None) for one in frames + silent), pipeline))


def first_in_loop_s(frames: list[Frame], model: str) -> float | None:
    """When somebody is first reported, if the clip is played again and again."""
    start_s = frames[0].time_s
    length_s = (frames[-1].time_s - start_s) * len(frames) / (len(frames) - 1)
    looped = (
        replace(frame, time_s=frame.time_s - start_s + loop * length_s, number=None)
        for loop in range(LOOPS)
        for frame in frames
    )
    with Pipeline.load(model) as pipeline:
        return next((one.time_s for one in to_results(looped, pipeline) if one.people), None)


def runs(
    dataset: Dataset, infos: Iterable[SequenceInfo], model: str, config: Config
) -> Iterator[list[Result]]:
    with Pipeline.load(model, config) as pipeline:
        for info in infos:
            yield list(to_results(dataset.load(info).frames(), pipeline))


def raised(clips: Iterable[list[Result]]) -> list[float]:
    """The highest confidence of a fall in each clip that has one."""
    each = ([e.confidence or 0 for r in c for e in r.events if e.type == "fall"] for c in clips)
    return [max(confidences) for confidences in each if confidences]


def spread(values: list[float]) -> str:
    if not values:
        return "none"
    ordered = sorted(values)
    return f"{ordered[0]:.2f} to {ordered[-1]:.2f}, median {ordered[len(ordered) // 2]:.2f}"


if __name__ == "__main__":
    tyro.cli(main)
