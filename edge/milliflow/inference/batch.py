"""Several people through the network at once, each with a recurrent state of their own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import Manifest
from milliflow.config import Mount
from milliflow.engines.engine import Engine
from milliflow.errors import InputError
from milliflow.inference.network import Estimate, open_network
from milliflow.preprocess.points import COLUMNS
from milliflow.tracking.tracker import TrackedPerson

_NO_CLOUD = np.empty((0, COLUMNS), np.float32)


class PersonInput(NamedTuple):
    tracked: TrackedPerson
    cloud: Floats


class BatchedInference:
    """A seat is a row of the batch, and a person keeps theirs for as long as their track lasts.

    The graph clears a row's state when a track begins there. A full batch costs three times a
    single row, so someone who is alone runs on the first engine, and their state moves with them.
    """

    def __init__(self, engines: Sequence[Engine], mount: Mount, manifest: Manifest) -> None:
        self._single, self._group = engines[0], engines[-1]
        self.count = len(self._group.inputs["mask"])
        self._networks = [open_network(self._single, mount, manifest) for _ in range(self.count)]
        self.slots = self._networks[0].slots
        self._seated: list[TrackedPerson | None] = [None] * self.count
        self._waiting: dict[int, int] = {}
        self._alone: int | None = 0
        """The seat whose state is in the single engine. None while the group engine runs."""
        activity = self._networks[0].run().activity
        if (1 if activity is None else len(activity)) != max(len(manifest.classes), 1):
            raise InputError(f"the bundle {manifest.name} is damaged: its classes do not fit it")
        self._single.reset()

    def clear(self) -> None:
        self._seated = [None] * self.count

    def show(self, people: Sequence[PersonInput], step_s: float, *, paired: bool) -> bool:
        """Set the inputs from the next frame's people, and say whether there is anyone to run."""
        before, unseated = self._seated, {person.tracked.id: person for person in people}
        now = [None if last is None else unseated.pop(last.id, None) for last in before]
        for person in unseated.values():
            now[now.index(None)] = person
        used = [seat for seat in range(self.count) if before[seat] or now[seat]]
        if used:
            self._choose_engine(used[0] if len(used) == 1 else None)
        for seat in used:
            tracked, cloud = now[seat] or (None, _NO_CLOUD)
            self._networks[seat].show(cloud, tracked, before[seat], step_s, paired=paired)
        self._waiting = {last.id: seat for seat, last in enumerate(before) if last}
        self._seated = [None if person is None else person.tracked for person in now]
        return bool(used)

    def run(self) -> dict[int, Estimate]:
        """By id, the estimates for the people of the frame before the one last shown."""
        outputs = (self._group if self._alone is None else self._single).run()
        return {id_: self._networks[seat].read(outputs) for id_, seat in self._waiting.items()}

    def _choose_engine(self, alone: int | None) -> None:
        if alone == self._alone:
            return
        if alone is None:
            single, group = self._single.state(), self._group.state()
            for name, values in group.items():
                values[self._alone] = single[name][0]
            self._group.set_state(group)
            for seat, network in enumerate(self._networks):
                network.bind(self._group, seat)
        else:
            if self._alone is None:
                group = self._group.state()
                self._single.set_state({name: values[[alone]] for name, values in group.items()})
            self._networks[alone].bind(self._single, 0)
        self._alone = alone
