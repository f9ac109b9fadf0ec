"""Falls, from a model's `fall` output. A model with none needs a drop that ends in lying."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow.jit import kernel
from milliflow.results import POSTURES

_HEAD, _TORSO = PARTS.index("head"), PARTS.index("torso")
_STANDING, _LYING = POSTURES.index("standing"), POSTURES.index("lying")
_LIMB_WEIGHT = 0.05
_FALL_PROBABILITY, _FALL_MEAN_S = 0.5, 0.4


@dataclass(frozen=True)
class FallParameters:
    """Chosen on simulated falls and their look-alikes: `benchmarks.falls` with seed 100."""

    min_drop_m: float = 0.2
    """Far less than a fall's whole drop, of which the flow shows only a part."""
    drop_within_s: float = 0.4
    lying_within_s: float = 2.0
    """How long after a drop the person may first be seen to lie."""
    lying_probability: float = 0.35
    lying_smoothing_s: float = 0.4
    standing_s: float = 1.5
    """For how long someone must be seen standing to have got up."""
    standing_probability: float = 0.7


class FallEvidence(NamedTuple):
    """What one step says of one person."""

    rise_m: float | None
    """How far the upper body moved up. None with no flow or no points."""
    posture: Floats | None
    """(5,) probabilities. None once the person has kept still, or with no posture output."""
    step_s: float
    fall: float | None = None
    """The model's probability that they have just fallen, if it gives one."""


@kernel()
def upper_body_rise(flow: Floats, part: Floats) -> float:
    """The mean z of `flow` (points, 3), weighted to the head and torso by `part` (points, 6)."""
    rise = total = 0.0
    for point in range(len(flow)):
        weight = _LIMB_WEIGHT + np.float64(part[point, _HEAD]) + part[point, _TORSO]
        rise += weight * flow[point, 2]
        total += weight
    return rise / total


class FallDetector:
    """Whether one person has fallen and not yet got up."""

    def __init__(self, parameters: FallParameters) -> None:
        self.confidence: float | None = None
        """The smoothed probability of lying when the fall was found. None unless one is open."""
        self._parameters = parameters
        self._time_s = self._height_m = self._lying = self._standing_s = 0.0
        self._dropped_s = -math.inf
        self._heights: deque[tuple[float, float]] = deque([(0.0, 0.0)])
        """Time and integrated flow, of each recent step that is higher than all later ones."""
        self._outputs: deque[tuple[float, float]] = deque()

    def update(self, evidence: FallEvidence) -> None:
        rise_m, posture, step_s, fall = evidence
        limits = self._parameters
        self._time_s += step_s
        if self._drop_m(rise_m or 0.0) >= limits.min_drop_m and rise_m:
            self._dropped_s = self._time_s
        self._outputs.append((self._time_s, fall or 0.0))
        while self._outputs[0][0] <= self._time_s - _FALL_MEAN_S + 1e-6:
            self._outputs.popleft()
        if posture is None:
            return
        weight = -math.expm1(-step_s / limits.lying_smoothing_s)
        self._lying += weight * (posture.item(_LYING) - self._lying)
        if self.confidence is None and fall is not None:
            mean = sum(output for _, output in self._outputs) / len(self._outputs)
            if mean >= _FALL_PROBABILITY:
                self.confidence, self._standing_s = mean, 0.0
        elif self.confidence is None:
            dropped = self._time_s - self._dropped_s <= limits.lying_within_s
            if dropped and self._lying >= limits.lying_probability:
                self.confidence, self._standing_s = self._lying, 0.0
        elif rise_m is not None:  # Only points show that someone is up. Silence does not.
            standing = posture.item(_STANDING) >= limits.standing_probability
            self._standing_s = max(self._standing_s + (step_s if standing else -step_s), 0.0)
            if self._standing_s >= limits.standing_s:
                self.confidence, self._dropped_s = None, -math.inf

    def _drop_m(self, rise_m: float) -> float:
        """How far the upper body is below its highest of the last `drop_within_s`."""
        self._height_m += rise_m
        heights = self._heights
        while heights and heights[-1][1] <= self._height_m:
            heights.pop()
        heights.append((self._time_s, self._height_m))
        while heights[0][0] < self._time_s - self._parameters.drop_within_s:
            heights.popleft()
        return heights[0][1] - self._height_m


class Falls:
    """A detector for each person. An open fall outlasts its track, a fault and a gap."""

    def __init__(self, parameters: FallParameters | None = None) -> None:
        self.open: dict[int, float] = {}
        """The confidence of each open fall, by person id."""
        self._parameters = parameters or FallParameters()
        self._detector_from_id: dict[int, FallDetector] = {}

    def update(self, evidence_from_id: Mapping[int, FallEvidence]) -> None:
        before = self._detector_from_id
        detectors = self._detector_from_id = {person: before[person] for person in self.open}
        for person, evidence in evidence_from_id.items():
            detectors[person] = before.get(person) or FallDetector(self._parameters)
            detectors[person].update(evidence)
        self.open = {
            person: detector.confidence
            for person, detector in detectors.items()
            if detector.confidence is not None
        }

    def clear(self, person: int | None = None) -> list[int]:
        """Close one person's fall, or all, and say whose. Another fall needs another drop."""
        cleared = [one for one in self.open if person in (None, one)]
        for one in cleared:
            del self.open[one], self._detector_from_id[one]
        return cleared
