"""Whole simulated scenes: a radar in a room, with people and distractors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.motion.geometry import trunk_centre
from milliflow_training.simulator import paths
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.distractors import DISTRACTORS, Distractor, distractor, furniture
from milliflow_training.simulator.firmware import NOBODY
from milliflow_training.simulator.observation import POSE_HZ, Observation, observe
from milliflow_training.simulator.radars import Radar
from milliflow_training.simulator.surroundings import Surroundings

Layout = Literal["free", "file", "abreast", "seated", "leaving"]
"""`free` people walk, pause, enter and leave as they like. `leaving` ones all walk out."""

_PEOPLE_CHANCES = (0.1, 0.38, 0.17, 0.13, 0.08, 0.07, 0.03, 0.02, 0.02)
_GOALS = 12


@dataclass(frozen=True, eq=False)
class Scene:
    radar: Radar
    room: Surroundings
    observation: Observation
    """Only people own points."""
    centres: Floats
    """(people, frames, 2): the middle of each trunk, on the floor."""


def random_scene(
    actors: Actors,
    radar: Radar,
    seconds: float,
    rng: np.random.Generator,
    *,
    people: int | None = None,
    layout: Layout | None = None,
    distractors: Sequence[Distractor] | None = None,
) -> Scene:
    """Whatever is not given is drawn at random. A small room may hold fewer `people`."""
    room, places = _room_with_places(radar, rng)
    poses = round(seconds * POSE_HZ)
    if people is None:
        people = int(rng.choice(len(_PEOPLE_CHANCES), p=_PEOPLE_CHANCES))
    if layout is None:
        layouts: tuple[Layout, ...] = ("free", "file", "abreast", "seated")
        layout = layouts[rng.choice(4, p=(0.55, 0.2, 0.07, 0.18))] if people > 1 else "free"
    if distractors is None:
        count = rng.poisson(0.2 if people else 1.0)
        distractors = [DISTRACTORS[index] for index in rng.integers(len(DISTRACTORS), size=count)]
    routes = _routes(radar, room, places, people, layout, poses, rng)
    bodies = [
        actors.along(path, rng, seated=layout == "seated" and rng.random() < 0.7) for path in routes
    ]
    for kind in distractors:
        path = _routes(radar, room, places, 1, "free", poses, rng, doors=False)[0]
        bodies.append(distractor(kind, path, rng))
    for _ in range(0 if radar.removes_static else rng.integers(4)):
        bodies.append(furniture(places[rng.integers(len(places))], poses, rng))
    observation = observe(bodies, poses, radar, room, rng)
    observation.owner[observation.owner >= len(routes)] = NOBODY
    return Scene(radar, room, observation, trunk_centre(observation.joints[: len(routes)])[..., :2])


def _room_with_places(radar: Radar, rng: np.random.Generator) -> tuple[Surroundings, Floats]:
    """A room, and some places in it, (places, 2), that the radar sees."""
    reach_m = min(radar.max_range_m, rng.uniform(4, 9))
    while True:
        room, places = Surroundings.random(radar, rng), rng.uniform(-reach_m, reach_m, (1500, 2))
        places = places[room.in_view(radar, places, 0.3) & (np.hypot(*places.T) < reach_m)]
        if len(places) >= 12:
            return room, places


def _routes(
    radar: Radar,
    room: Surroundings,
    places: Floats,
    people: int,
    layout: Layout,
    poses: int,
    rng: np.random.Generator,
    *,
    doors: bool = True,
) -> Floats:
    """(people, poses, 2)."""
    goals = places[rng.integers(len(places), size=(people, _GOALS))]
    pauses_s = rng.exponential(4, (people, _GOALS)) * (rng.random((people, _GOALS)) < rng.random())
    pauses_s[rng.random(people) < (0.35 if layout == "free" else 0.0), rng.integers(2)] = 1e6
    leaders, formation = np.full(people, paths.ALONE), np.zeros((people, 2))
    if layout in ("file", "abreast", "seated"):
        _line_up(goals, layout, rng)
        group = np.arange(1, rng.integers(2, min(people, 5) + 1) if people > 1 else 1)
        if layout == "seated":
            pauses_s[:, 0] = np.where(rng.random(people) < 0.85, 1e6, rng.uniform(0, 10, people))
        else:
            leaders[group] = group - 1
            formation[group, int(layout == "abreast")] = rng.uniform(0.48, 0.95, len(group))
    for person in range(people):
        if layout == "leaving":
            pauses_s[person], goals[person, 2:] = (
                rng.uniform(0, 2),
                _outside(radar, room, goals[person, 1], rng),
            )
        elif doors and layout == "free" and rng.random() < 0.3:
            index = rng.integers(3)
            goals[person, index] = _outside(radar, room, goals[person, index], rng)
            pauses_s[person, index] = rng.uniform(0, 8)
    # Someone who would start on top of another is left out, with whoever comes after them.
    gaps_m = np.linalg.norm(goals[:, None, 0] - goals[:, 0], axis=-1) + np.triu(
        np.ones((people, people))
    )
    count = int(np.argmax(np.r_[gaps_m.min(1, initial=1) < 0.45, True]))
    speeds_mps = np.where(rng.random(people) < 0.04, 2.2, rng.uniform(0.4, 1.4, people))
    return paths.walk(goals[:count], pauses_s, speeds_mps, leaders, formation, poses)


def _line_up(goals: Floats, layout: Layout, rng: np.random.Generator) -> None:
    """Start up to five people in a row, which often points at the radar."""
    row = goals[: rng.integers(2, 6) if layout == "seated" else 5, 0]
    angle = np.arctan2(row[0, 1], row[0, 0]) + rng.normal(0, rng.choice((0.2, 2.0)))
    along = np.cumsum(rng.uniform(0.5, 1.0, len(row)))
    row[:] = row[0] + np.outer(along - along.mean(), (np.cos(angle), np.sin(angle)))


def _outside(radar: Radar, room: Surroundings, start: Floats, rng: np.random.Generator) -> Floats:
    """A place 2 m beyond where a straight walk from `start` leaves the room or the view."""
    angle = rng.uniform(0, 2 * np.pi)
    line = start + np.outer(np.arange(0, 30, 0.25), (np.cos(angle), np.sin(angle)))
    return np.asarray(line[np.argmin(room.in_view(radar, line)) + 8])
