"""Made-up results, as the JSON that `run` writes, with no radar or model behind them."""

import itertools
import json
import math
import random

import tomli

from milliflow.config import Config
from milliflow.room.zones import Zones

ROOM_TOML = """
[mount]
position_m = [0, 0, 1.2]
[room.zones]
Sofa = {x_m = [-2.4, -0.7], y_m = [3.4, 4.4]}
"Exercise mat" = {corners_m = [[0.1, 1.5], [1.5, 1.4], [1.7, 2.8], [0.2, 2.9]]}
Table = {x_m = [0.8, 2.3], y_m = [3.7, 4.7]}
[room.exclusions]
Fan = {x_m = [2.0, 2.6], y_m = [0.5, 1.1]}
"""
_DOOR, _SOFA, _MAT, _TABLE = (-2.3, 1.0), (-1.5, 3.9), (0.9, 2.1), (1.5, 4.1)
_ENDINGS = {"entered": "left", "zone_entered": "zone_left", "activity_started": "activity_ended"}


def someone(id=1, x=0.0, y=2.0, **keys):
    usual = {"activity": "unknown", "posture": "standing", "state": "active", "zones": []}
    return {"id": id, "position": [x, y, 0.0], "repetitions": None} | usual | keys


class Stream:
    """One run of milliflow. It works out the events from the people that it is given."""

    def __init__(self, dt_s=0.1):
        self.dt_s, self._ids, self._open, self._falls = dt_s, itertools.count(1), {}, {}

    def result(self, time_s, *people, cause=None, fault=None, **keys):
        """A person with `fallen=True` has fallen. `cause` goes into any event that ends here."""
        time_s, now, events = round(time_s, 6), [], []

        def add(type, person, **more):
            event = {"id": next(self._ids), "type": type, "time_s": time_s, "person": person}
            events.append(event | {key: value for key, value in more.items() if value})
            return event["id"]

        for person in people:
            now.append(("entered", person["id"], None, None))
            now += [("zone_entered", person["id"], zone, None) for zone in person["zones"]]
            if person["activity"] not in (None, "unknown"):
                now.append(("activity_started", person["id"], None, person["activity"]))
        for type, who, zone, activity in [key for key in reversed(self._open) if key not in now]:
            began = self._open.pop((type, who, zone, activity))
            why = "fault" if fault else cause
            add(_ENDINGS[type], who, zone=zone, activity=activity, ends=began, cause=why)
        for type, who, zone, activity in [key for key in now if key not in self._open]:
            self._open[type, who, zone, activity] = add(type, who, zone=zone, activity=activity)
        for person in people:
            if person.get("fallen") and person["id"] not in self._falls:
                self._falls[person["id"]] = add("fall", person["id"], confidence=0.94)
            elif not person.get("fallen") and person["id"] in self._falls:
                add("got_up", person["id"], ends=self._falls.pop(person["id"]))
        state = "fault" if fault else min((person["state"] for person in people), default="empty")
        line = {"schema": 1, "time_s": time_s, "dt_s": None if fault else self.dt_s, "state": state}
        line["fallen"] = list(self._falls)
        return line | {"people": people, "events": events, "cause": fault} | keys


def write_lines(path, results):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(result) + "\n" for result in results)
    return path


class _Actor:
    """Walks from place to place. Each method yields the person's keys for each result."""

    def __init__(self, rng, dt_s):
        self.rng, self.dt_s, (self.x, self.y) = rng, dt_s, _DOOR

    def walk(self, place):
        x0, y0 = self.x, self.y
        x1, y1 = (value + self.rng.gauss(0, 0.15) for value in place)
        bend = self.rng.gauss(0, 0.12)
        steps = max(1, round(math.dist((x0, y0), (x1, y1)) / 0.6 / self.dt_s))
        for step in range(1, steps + 1):
            along, aside = step / steps, bend * math.sin(math.pi * step / steps)
            self.x = x0 + along * (x1 - x0) + aside * (y1 - y0)
            self.y = y0 + along * (y1 - y0) - aside * (x1 - x0)
            yield {"x": self.x, "y": self.y, "activity": "walk"}

    def stay(self, seconds, sway_m=0.04, **keys):
        for _ in range(round(seconds / self.dt_s)):
            x, y = (value + self.rng.gauss(0, sway_m) for value in (self.x, self.y))
            yield {"x": x, "y": y} | keys

    def exercise(self, name, seconds):
        for step, keys in enumerate(self.stay(seconds, 0.1, activity=name)):
            phase = step * self.dt_s / 2.5
            low = name == "squat" and phase % 1 > 0.5
            yield keys | {"repetitions": int(phase), "posture": "crouching" if low else "standing"}

    def sit(self, place, seconds):
        yield from self.walk(place)
        for _ in range(4):
            moving = self.rng.uniform(0.05, 0.5)
            yield from self.stay(seconds / 4 * moving, posture="sitting")
            yield from self.stay(seconds / 4 * (1 - moving), posture="sitting", state="still")

    def fall(self, seconds):
        yield from self.walk((-0.7, 2.2))
        yield from self.stay(seconds, posture="lying", state="still", fallen=True)
        yield from self.stay(3, posture="bending")

    def plan(self, *parts):
        return itertools.chain(*parts, self.walk(_DOOR))


def two_minutes():
    """Two people, a workout, a fall and a fault, at 10 Hz from time 0."""
    first, second, third = (_Actor(random.Random(seed), 0.1) for seed in range(3))
    workout = first.plan(
        first.walk(_MAT),
        first.exercise("squat", 26),
        first.stay(6),
        first.exercise("jumping_jacks", 16),
        first.sit(_TABLE, 22),
    )
    visits = [
        (3, workout),
        (20, second.plan(second.sit(_SOFA, 30), second.fall(14), second.stay(4))),
        (104, third.plan(third.walk(_MAT), third.exercise("left_side_lunge", 60))),
    ]
    return _play(0, 120, 0.1, visits, {(95, 101): "/dev/ttyACM1 is silent"})


def days(count, start_s, dt_s=1.0):
    """A household from the midnight `start_s` on, with a fall, a fault and a gap."""
    rng, visits = random.Random(1), []
    for day, resident in itertools.product(range(count), range(2)):
        hour = rng.uniform(6.3, 8) + (day % 7 > 4) * 1.5
        while hour < 23:
            actor, minutes = _Actor(rng, dt_s), rng.expovariate(1 / (50 if hour > 18 else 14))
            parts = [actor.sit(_SOFA if hour > 18 or rng.random() < 0.3 else _TABLE, 60 * minutes)]
            if resident == 0 and hour < 8.5:
                names = rng.sample(["squat", "jumping_jacks", "left_side_lunge"], 2)
                parts = [actor.walk(_MAT), *(actor.exercise(name, 240) for name in names), *parts]
            visits.append((start_s + 86_400 * day + 3600 * hour, actor.plan(*parts)))
            away = resident and day % 7 < 5 and 9 < hour < 17
            hour += minutes / 60 + 0.2 + (8 if away else rng.expovariate(1.4))
    actor = _Actor(rng, dt_s)
    visits.append((start_s + 3.13 * 86_400, actor.plan(actor.fall(410))))
    outages = {
        (start_s + 1.55 * 86_400, start_s + 1.62 * 86_400): "/dev/ttyACM1 is gone",
        (start_s + 4.9 * 86_400, start_s + 5.2 * 86_400): None,
    }
    return _play(start_s + 3600, 86_400 * count - 3600, dt_s, visits, outages)


def _play(start_s, seconds, dt_s, visits, outages):
    """`outages` maps a stretch of time to the cause of its fault, or to None for a gap."""
    zones = Zones(Config.model_validate(tomli.loads(ROOM_TOML)).room.zones)
    stream, ids, present, broken = Stream(dt_s), itertools.count(1), {}, False
    visits.sort(key=lambda visit: -visit[0])
    for step in range(round(seconds / dt_s)):
        time_s = start_s + step * dt_s
        while visits and visits[-1][0] <= time_s:
            present[next(ids)] = visits.pop()[1]
        causes = [cause for (low, high), cause in outages.items() if low <= time_s < high]
        if causes:
            if causes[0] and not broken:
                yield stream.result(time_s, fault=causes[0])
            present, broken = {}, True
            continue
        people = []
        for id, plan in list(present.items()):
            if keys := next(plan, None):
                people.append(someone(id, zones=zones.containing(keys["x"], keys["y"], ()), **keys))
            else:
                del present[id]
        yield stream.result(time_s, *people, cause="gap" if broken else None)
        broken = False
