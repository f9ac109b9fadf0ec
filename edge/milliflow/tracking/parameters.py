"""The tracker's parameters. `python -m benchmarks.tracker_parameters` checks their choice."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrackerParameters:
    """Evidence is the detector's log odds that a track is a person, summed over seconds."""

    # The Kalman filter.
    acceleration: float = 0.25
    """The density of white acceleration in m²/s³, for someone who stays on one spot."""
    turning: float = 0.8
    """What each (m/s)² of speed adds to that."""
    position_error: float = 1.3
    """A detection's deviation, as a multiple of the one that the detector expects."""
    velocity_error_mps: float = 1.0

    # Assignment.
    gate_m: float = 0.85
    """How far from its prediction a track takes a detection."""
    least_weight: float = 0.3
    """A detection with less of a body than this is ignored."""

    # From tentative to confirmed.
    confirm_evidence: float = 0.35
    company_share: float = 0.35
    """How much of the log odds counts beside someone who moves, and so may be causing a ghost."""
    company_doubt: float = 0.35
    """The evidence that is lost each second then, until a track has earned the whole hold."""
    whole_weight: float = 0.55
    """A detection with less of a body than this is evidence against a new track."""
    tentative_s: float = 1.5
    """How long a tentative track lasts without a detection."""

    # From confirmed to dormant, and back.
    walking_mps: float = 0.5
    """Someone who fades out faster than this is walking away, and does not become dormant."""
    leaving_s: float = 3.0
    """How long they stay present, in case they are only hidden."""
    hold_evidence: float = 6.0
    """What earns the whole hold time. Less earns far less, so that a ghost is not kept."""
    return_m: float = 1.3
    """A new track this near someone who is dormant is them."""
    overlap_m: float = 0.45
    overlap_s: float = 2.0
    """A track that goes undetected this near a detected one, for this long, is a copy of it."""
