"""A stream's frames as every later stage sees them: timed, levelled, cropped and merged."""

from dataclasses import dataclass

from milliflow.arrays import Floats, Ints
from milliflow.config import Config, Region
from milliflow.frames import Frame
from milliflow.preprocess.clock import FrameClock, FrameTiming
from milliflow.preprocess.elevation import ElevationCheck
from milliflow.preprocess.merging import Merged, Merger
from milliflow.preprocess.points import PointFilter, in_range
from milliflow.results import BLIND_REGION

_WHOLE_RANGE = Region(range_m=(Region().range_m[0], 1e9))


@dataclass
class InputCounts:
    """What became of the frames and points that came in."""

    frames: int = 0
    merged: int = 0
    """Frames whose points went into an earlier frame's result."""
    dropped: int = 0
    """Frames that were still waiting at a fault, or were too few to merge at a flush."""
    points: int = 0
    outside_points: int = 0
    """Points dropped by the region or the intensity threshold."""
    invalid_points: int = 0
    """Points dropped for being NaN or infinite."""


class FrontEnd:
    """The frame clock, the mount, the region and merging, for one stream.

    Args:
        config: Gives the mount, the region and any fixed frame rate.
        period_s: The period to merge towards, which is also assumed for a stream with no time.
        slowest_s: Frames that are further apart than this form no pair.
        counts: The tally to add to.
    """

    def __init__(
        self, config: Config, period_s: float, slowest_s: float, counts: InputCounts | None = None
    ) -> None:
        self.counts = counts or InputCounts()
        self.has_elevation = False
        """Whether the source measures elevation, as of the latest frame."""
        self._clock = FrameClock(period_s, slowest_s, config.rate_hz)
        self._filter = PointFilter(config.mount, config.region)
        self._elevation = ElevationCheck()
        self._merger = Merger(period_s)
        self._beyond_leakage = 0
        """How many points were beyond the antennas' leakage, in frames of which none was kept."""

    @property
    def has_accepted_rate(self) -> bool:
        return self._clock.accepted

    @property
    def blind(self) -> str | None:
        """Why no fall could be seen in the frames so far."""
        if self._elevation.is_flat:
            return "the source has no elevation"
        counts = self.counts  # The region must drop 99% of a fair number of points.
        kept = counts.points - counts.outside_points - counts.invalid_points
        return BLIND_REGION if self._beyond_leakage > 100 * max(kept, 1) else None

    def add(self, frame: Frame) -> list[Merged]:
        """Take the next frame, and give the merged frames that it completes."""
        merged_frames = self._merger.add(*self.prepare(frame))
        for merged in merged_frames:
            self.counts.merged += merged.frames - 1
        return merged_frames

    def prepare(self, frame: Frame) -> tuple[FrameTiming, Floats, Ints]:
        """`add` without merging: the frame's timing, its cloud in room axes, and `source_index`."""
        timing = self._clock.place(frame.time_s, frame.number, frame.clock_offset_s)
        cloud, source_index, invalid = self._filter.with_indices(frame, self.counts.points)
        self.counts.frames += 1
        self.counts.points += len(frame.xyz)
        self.counts.invalid_points += invalid
        self.counts.outside_points += len(frame.xyz) - len(cloud) - invalid
        if len(frame.xyz) and not len(cloud):
            self._beyond_leakage += int(in_range(frame.xyz, _WHOLE_RANGE).sum())
        if timing.restart:
            self._elevation = ElevationCheck()
        self.has_elevation = self._elevation.update(frame.xyz)
        return timing, cloud, source_index

    def end_stream(self, *, keep_partial: bool = False) -> Merged | None:
        """Make the next frame the first of a new stream.

        Frames that were waiting to be merged are dropped, or returned as one with `keep_partial`.
        """
        self._clock.end_stream()
        partial = self._merger.take()
        if partial is None:
            return None
        if keep_partial:
            self.counts.merged += partial.frames - 1
            return partial
        self.counts.dropped += partial.frames
        return None
