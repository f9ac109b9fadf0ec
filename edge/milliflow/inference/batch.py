"""Several people through the network at once, each with a recurrent state of their own."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import Bundle, Manifest
from milliflow.config import Mount
from milliflow.engines.engine import Engine
from milliflow.errors import InputError
from milliflow.inference.inputs import PersonInput
from milliflow.inference.network import Estimate, open_network
from milliflow.preprocess.points import COLUMNS

_NO_CLOUD = np.empty((0, COLUMNS), np.float32)

InputsById = Mapping[int, Mapping[str, Floats]]


def engine_batches(bundle: Bundle, max_people: int) -> list[int]:
    """The batch size of each engine that following this many people takes."""
    single, batch = bundle.role.batch_sizes
    if max_people == 1 or bundle.manifest.whole_scene:
        return [single]
    return [single] + [batch] * math.ceil(max_people / batch)


class BatchedInference:
    """Each person keeps one row of the batch for as long as their track lasts.

    The graph clears a row's state when a track begins there. A full batch costs three times a
    single row, so someone who is alone runs on the first engine, and their state moves with them.
    The other engines hold the rows in order, and one runs only if any of its rows is in use.
    """

    def __init__(self, engines: Sequence[Engine], mount: Mount, manifest: Manifest) -> None:
        self._single = engines[0]
        batch = range(manifest.role.batch_sizes[-1])
        self._rows = [(engine, index) for engine in engines[1:] for index in batch]
        self._rows = self._rows or [(self._single, 0)]
        """Each row's batched engine, and its index there."""
        self.max_people = len(self._rows)
        self._networks = [
            open_network(self._single, mount, manifest) for _ in range(self.max_people)
        ]
        self.slots = self._networks[0].slots
        """The most points that the network takes of one person."""
        self.on_run: Callable[[InputsById, Mapping[int, Estimate]], None] | None = None
        """Called after each run with views of the people's inputs, and with what `run` returns."""
        self._people: dict[int, PersonInput] = {}
        self._before: dict[int, PersonInput] = {}
        """By row: the people of the frame last set, and of the one before it."""
        self._holds_state = bool(manifest.network.get("posture"))
        self._is_taught = bool(manifest.training.get("taught"))
        """The state of its classifier goes on changing through frames with no points."""
        self._silent: set[int] = set()
        self._held: dict[int, Estimate] = {}
        """While someone gives no points the network holds their state, so one estimate serves."""
        self._running: list[int] = []
        self._single_row: int | None = 0
        """The row whose state is in the single engine. None while the batched engines run."""
        activity = self._networks[0].run().activity
        if (1 if activity is None else len(activity)) != max(len(manifest.classes), 1):
            raise InputError(f"the bundle {manifest.name} is damaged: its classes do not fit it")
        self._single.reset()

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height."""
        for network in self._networks:
            network.level(pose)

    def clear(self) -> None:
        """Forget the previous frame's people."""
        self._people = {}

    def set_inputs(self, people: Sequence[PersonInput], step_s: float, *, paired: bool) -> bool:
        """Set the inputs from the next frame's people, and say whether there is anyone."""
        before, newcomers = self._people, {person.tracked.id: person for person in people}
        if not (before or people):
            return False
        now = {
            row: newcomers.pop(last.tracked.id)
            for row, last in before.items()
            if last.tracked.id in newcomers
        }
        for newcomer in newcomers.values():
            now[next(row for row in range(self.max_people) if row not in now)] = newcomer
        self._people, self._before = now, before
        self._silent = {
            row
            for row, last in before.items()
            if paired and self._holds_state and _stays_silent(last, now.get(row))
        }
        self._held = {row: held for row, held in self._held.items() if row in self._silent}
        occupied = sorted({*before, *now})
        runs_all = self._is_taught or self.on_run
        awake = [row for row in occupied if runs_all or row not in self._held]
        self._running = occupied if len(awake) > 1 else awake
        if awake:
            self._choose_engine(awake[0] if len(awake) == 1 else None)
        for row in self._running:
            self._networks[row].bind(*self._place_of(row))
            tracked, cloud, _ = now.get(row) or (None, _NO_CLOUD, None)
            last = before[row].tracked if row in before else None
            self._networks[row].set_inputs(cloud, tracked, last, step_s, paired=paired)
        return True

    def run(self) -> dict[int, Estimate]:
        """By id, the estimates for the people of the frame before the one last set."""
        engines = dict.fromkeys(self._place_of(row)[0] for row in self._running)
        outputs, estimates = {engine: engine.run() for engine in engines}, {}
        for row, person in sorted(self._before.items()):
            estimate = self._held.get(row) or self._networks[row].read(
                outputs[self._place_of(row)[0]]
            )
            estimates[person.tracked.id] = estimate
            if row in self._silent:
                self._held[row] = estimate
        if self.on_run is not None:
            self.on_run(self._inputs_by_id(), estimates)
        return estimates

    def _place_of(self, row: int) -> tuple[Engine, int]:
        return self._rows[row] if self._single_row is None else (self._single, 0)

    def _inputs_by_id(self) -> InputsById:
        found = {}
        for row, person in sorted(self._people.items()):
            engine, index = self._place_of(row)
            found[person.tracked.id] = {name: rows[index] for name, rows in engine.inputs.items()}
        return found

    def _choose_engine(self, single_row: int | None) -> None:
        """Run `single_row` on the single engine or, for None, every row on a batched one."""
        if single_row == self._single_row:
            return
        if self._single_row in self._before:
            engine, index = self._rows[self._single_row]
            single, batched = self._single.state(), engine.state()
            for name, values in batched.items():
                values[index] = single[name][0]
            engine.set_state(batched)
        if single_row in self._before:
            engine, index = self._rows[single_row]
            self._single.set_state({name: rows[[index]] for name, rows in engine.state().items()})
            engine.inputs["mask"][index] = 0  # Points left there would rule out a small graph.
        self._single_row = single_row


def _stays_silent(before: PersonInput, now: PersonInput | None) -> bool:
    return now is not None and not (now.tracked.new or len(before.cloud) or len(now.cloud))
