"""Running a graph with fewer point slots whenever the points fit in it."""

from collections.abc import Mapping, Sequence

import numpy as np

from milliflow.arrays import Floats
from milliflow.engines.engine import Engine


class SwitchingEngine:
    """Engines of one network that differ in their slots, behind the largest one's buffers.

    Padding never changes a result, so a step runs on the smallest that holds both of its frames.
    """

    def __init__(self, engines: Sequence[Engine]) -> None:
        """`engines` are in order of slots, fewest first."""
        *small, large = self._engines = engines
        self.name, self.uses_cuda_graph = large.name, large.uses_cuda_graph
        self.inputs = large.inputs
        self._slots = [engine.inputs["mask"].shape[1] for engine in small]
        self._outputs = {name: np.zeros_like(values) for name, values in large.run().items()}
        self._input_views = [leading(self.inputs, engine.inputs) for engine in small]
        self._output_views = [leading(self._outputs, engine.run()) for engine in small]
        self._states = [engine.state() for engine in engines]
        """Room for each engine's state as it moves there."""
        self._current = self._state_needs = 0
        """Indices of the engine that has the state, and of the smallest that could hold it."""
        self.reset()

    def run(self) -> Mapping[str, Floats]:
        needed = self._smallest_for(self.inputs["mask"])
        index = max(needed, self._state_needs)
        self._state_needs = needed if self._states[0] else 0
        engine = self._switch_to(index)
        if index == len(self._slots):
            return engine.run()
        for name, values in self._input_views[index].items():
            engine.inputs[name][...] = values
        outputs = self._output_views[index]
        for name, values in engine.run().items():
            outputs[name][...] = values
        return self._outputs

    def reset(self) -> None:
        self._engines[-1].reset()
        self._current, self._state_needs = len(self._slots), 0

    def state(self) -> Mapping[str, Floats]:
        return self._switch_to(len(self._slots)).state()

    def set_state(self, state: Mapping[str, Floats]) -> None:
        self._engines[-1].set_state(state)
        self._current, self._state_needs = (
            len(self._slots),
            (self._smallest_for(state["mask"]) if state else 0),
        )

    def close(self) -> None:
        for engine in self._engines:
            engine.close()

    def _smallest_for(self, mask: Floats) -> int:
        for index, slots in enumerate(self._slots):
            if not np.count_nonzero(mask[:, slots:]):
                return index
        return len(self._slots)

    def _switch_to(self, index: int) -> Engine:
        if index != self._current:
            state, moved = self._engines[self._current].state(), self._states[index]
            if index < self._current:
                moved = leading(state, moved)
                for values in self._outputs.values():
                    values.fill(0)
            else:
                for name, view in leading(moved, state).items():
                    moved[name].fill(0)
                    view[...] = state[name]
            self._engines[index].set_state(moved)
            self._current = index
        return self._engines[index]


def leading(large: Mapping[str, Floats], small: Mapping[str, Floats]) -> dict[str, Floats]:
    """Views of the start of each array in `large`, with the shapes of those in `small`."""
    return {name: large[name][tuple(map(slice, array.shape))] for name, array in small.items()}
