"""Running a graph with fewer point slots whenever the points fit in it."""

from collections.abc import Mapping

import numpy as np

from milliflow.arrays import Floats
from milliflow.engines.engine import Engine


class SwitchingEngine:
    """Two engines of one network, which differ in their slots, behind the larger one's buffers.

    Padding never changes a result, so either may take a step whose two frames fit in it.
    """

    def __init__(self, large: Engine, small: Engine) -> None:
        self.name, self.uses_cuda_graph = large.name, large.uses_cuda_graph
        self.inputs = large.inputs
        self._large, self._small = large, small
        self._slots = small.inputs["mask"].shape[1]
        self._overflow = large.inputs["mask"][:, self._slots :]
        self._input_pairs = [
            (buffer, leading(large.inputs[name], buffer)) for name, buffer in small.inputs.items()
        ]
        self._outputs = {name: np.zeros_like(values) for name, values in large.run().items()}
        self._output_views = {
            name: leading(self._outputs[name], values) for name, values in small.run().items()
        }
        self.reset()

    def run(self) -> Mapping[str, Floats]:
        fits = not np.count_nonzero(self._overflow)
        engine = self._small if fits and self._state_fits else self._large
        if engine is not self._current:
            self._move_state(self._current.state(), engine)
        self._state_fits = fits
        if engine is self._large:
            return engine.run()
        for buffer, values in self._input_pairs:
            buffer[...] = values
        for name, values in engine.run().items():
            self._output_views[name][...] = values
        return self._outputs

    def reset(self) -> None:
        self._small.reset()
        self._current, self._state_fits = self._small, True

    def state(self) -> Mapping[str, Floats]:
        if self._current is self._small:
            self._move_state(self._small.state(), self._large)
        return self._large.state()

    def set_state(self, state: Mapping[str, Floats]) -> None:
        self._large.set_state(state)
        self._current = self._large
        self._state_fits = not np.count_nonzero(state["mask"][:, self._slots :])

    def close(self) -> None:
        self._small.close()
        self._large.close()

    def _move_state(self, state: Mapping[str, Floats], engine: Engine) -> None:
        moved = engine.state()
        for name, values in moved.items():
            if engine is self._small:
                values[...] = leading(state[name], values)
            else:
                values.fill(0)
                leading(values, state[name])[...] = state[name]
        engine.set_state(moved)
        self._current = engine


def leading(large: Floats, small: Floats) -> Floats:
    """A view of the start of `large` that has the shape of `small`."""
    return large[tuple(map(slice, small.shape))]
