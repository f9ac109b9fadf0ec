"""A walk, held in memory so that it can be processed under more than one mount."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from milliflow.config import Config, Region
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame
from milliflow.preprocess.stalls import correct_stalls
from milliflow.preprocess.sweeps import Framer
from milliflow.streams import Feed
from milliflow.tracking.cells import MOVING_MPS

logger = logging.getLogger(__name__)

MAX_FRAMES = 20_000
MAX_POINTS = 5_000_000

_DEFAULT_MODEL = "ti"

Progress = Callable[[float, str], None]
"""Takes the seconds of a live walk so far, and what the radar sees."""


@dataclass(frozen=True)
class Walk:
    readings: list[Frame | Fault]
    """In the sensor's axes, and cut by no region."""
    config: Config
    """The settings in force, with the mount and the region of any `.cfg` or recording."""
    sensor: str | None = None

    @classmethod
    def read(cls, feed: Feed, seconds: float, progress: Progress) -> "Walk":
        """A live sensor's next `seconds`, or the start of a file."""
        # The region would narrow the search for points in a sweep.
        to_frame = Framer(feed.config.model_copy(update={"region": Region()}))
        readings: list[Frame | Fault] = []
        start_s, points = None, 0
        for reading in feed:
            if isinstance(reading, Fault) and feed.live and not readings:
                raise InputError(reading.cause)
            if reading is not None:
                readings.append(item := to_frame(reading))
                points += len(item.xyz) if isinstance(item, Frame) else 0
                start_s = start_s or time.monotonic()
            if feed.live and start_s is not None:
                elapsed_s = time.monotonic() - start_s
                progress(elapsed_s, _describe(readings[-1]))
                if elapsed_s >= seconds:
                    break
            if len(readings) >= MAX_FRAMES or points >= MAX_POINTS:
                logger.info("Using only the first %d frames", len(readings))
                break
        return cls(list(correct_stalls(readings)), feed.config, feed.source.sensor)

    @property
    def frames(self) -> list[Frame]:
        return [reading for reading in self.readings if isinstance(reading, Frame)]

    @property
    def model(self) -> str:
        return self.config.model or self.sensor or _DEFAULT_MODEL


def _moving_points(frame: Frame) -> int:
    """With no Doppler, every point counts."""
    if frame.doppler is None:
        return len(frame.xyz)
    return int(np.count_nonzero(np.abs(frame.doppler) > MOVING_MPS))


def _describe(reading: Frame | Fault) -> str:
    return "no frames" if isinstance(reading, Fault) else f"{_moving_points(reading)} moving points"
