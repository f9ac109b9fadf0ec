"""An engine that takes no memory or start-up time until it is used."""

from collections.abc import Callable, Mapping
from functools import cached_property

from milliflow.arrays import Floats
from milliflow.engines.engine import Engine


class DeferredEngine:
    """Calls `load` at the first use."""

    def __init__(self, load: Callable[[], Engine]) -> None:
        self._load = load

    @cached_property
    def _engine(self) -> Engine:
        return self._load()

    @property
    def name(self) -> str:
        return self._engine.name

    @property
    def uses_cuda_graph(self) -> bool:
        return self._engine.uses_cuda_graph

    @property
    def inputs(self) -> Mapping[str, Floats]:
        return self._engine.inputs

    def run(self) -> Mapping[str, Floats]:
        return self._engine.run()

    def reset(self) -> None:
        self._engine.reset()

    def state(self) -> Mapping[str, Floats]:
        return self._engine.state()

    def set_state(self, state: Mapping[str, Floats]) -> None:
        self._engine.set_state(state)

    def close(self) -> None:
        if "_engine" in vars(self):
            self._engine.close()
