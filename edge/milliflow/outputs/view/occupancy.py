"""Where people have been, and for how long."""

import threading

import numpy as np

from milliflow.arrays import Floats
from milliflow.outputs.view.messages import Json

CELL_M = 0.2
MAX_CELLS = 20_000
"""About 200 m² of floor. Beyond it, places that nobody has been to before are left out."""


class Occupancy:
    """Kept in the sensor's axes, so that it stays true when the editor changes the mount."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, ...], Floats] = {}
        """For each cell: the time-weighted sum of x, y and z, and then the seconds."""
        self._lock = threading.Lock()

    def add(self, result: Json, room_from_sensor: Floats) -> None:
        rotation, origin = room_from_sensor[:, :3], room_from_sensor[:, 3]
        with self._lock:
            for person in result["people"]:
                position = (person["position"] - origin) @ rotation
                cell = tuple((position // CELL_M).astype(int).tolist())
                if cell in self._sums or len(self._sums) < MAX_CELLS:
                    visit = np.append(position, 1.0) * (result["dt_s"] or 0.1)
                    self._sums[cell] = self._sums.get(cell, 0.0) + visit

    def as_json(self) -> list[list[float]]:
        """For each cell: the mean x, y and z in the sensor's axes, and the seconds spent there."""
        with self._lock:
            sums = np.array(list(self._sums.values())).reshape(-1, 4)
        sums[:, :3] /= sums[:, 3:]
        cells: list[list[float]] = sums.round(2).tolist()
        return cells
