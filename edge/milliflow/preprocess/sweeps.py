"""Raw sweeps to frames of points, for a stream that may hold either."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, overload

from milliflow.config import Config
from milliflow.frames import Fault, Frame, Reading, Sweep

if TYPE_CHECKING:
    from milliflow.radar import Preprocessor


class Framer:
    """Turns a stream's raw sweeps into points, and passes its other readings through."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._preprocessor: Preprocessor | None = None

    @overload
    def __call__(self, reading: Frame | Sweep) -> Frame: ...
    @overload
    def __call__(self, reading: Fault) -> Fault: ...
    def __call__(self, reading: Reading) -> Frame | Fault:
        if not isinstance(reading, Sweep):
            # The room and the radar's phases may change during a fault, so relearn the background.
            if isinstance(reading, Fault) and self._preprocessor is not None:
                self._preprocessor.reset()
            return reading
        if self._preprocessor is None or reading.layout is not self._preprocessor.layout:
            from milliflow import radar  # Loads Numba, which a source of points does not need.

            self._preprocessor = radar.Preprocessor.from_config(reading.layout, self._config)
        return self._preprocessor.process(reading)


def to_frames(readings: Iterable[Reading | None], config: Config) -> Iterator[Frame | Fault]:
    """Turn any raw sweeps among `readings` into points, and skip an idle source's Nones."""
    to_frame = Framer(config)
    return (to_frame(reading) for reading in readings if reading is not None)
