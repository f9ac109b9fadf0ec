"""The tracker's parameters. `python -m benchmarks.tracker_parameters` checks their choice."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrackerParameters:
    """Evidence is the detector's log odds that a track is a person, summed over seconds."""

    # The Kalman filter.
    acceleration: float = 0.25
    """The density of white acceleration in m²/s³, for someone who stays on one spot."""
    turning: float = 0.7
    """What each (m/s)² of speed adds to that."""
    position_error: float = 1.3
    """A detection's deviation, as a multiple of the one that the detector expects."""
    velocity_error_mps: float = 1.2

    # Assignment.
    gate_m: float = 0.75
    gate_s: float = 0.2
    """A track takes a detection within `gate_m` of its prediction, plus this long's travel."""
    least_weight: float = 0.35
    """A detection with less of a body than this is ignored."""

    # From tentative to confirmed.
    confirm_evidence: float = 0.7
    doubt: float = 0.4
    """Taken from the log odds, so that something that the detector half believes gains none."""
    static_doubt: float = 2.5
    """The same for a detection of static points alone, which may be furniture that flickers."""
    walking_gain: float = 1.4
    """How much more the log odds count at 1 m/s. Fans, curtains and furniture stay in place."""
    company_share: float = 0.45
    """How much of the log odds counts beside someone who moves, and so may be causing a ghost."""
    company_doubt: float = 0.4
    """The evidence that is lost each second then, until a track has earned the whole hold."""
    whole_weight: float = 0.6
    """A detection with less of a body than this is evidence against a new track."""
    tentative_s: float = 1.5
    """How long a tentative track lasts without a detection."""

    # Telling a new person from someone who has a track.
    return_m: float = 1.3
    """A track that starts this near another may be the same person."""
    apart_s: float = 0.4
    """It is confirmed as someone else once both have been detected at once for this long."""
    distinct_s: float = 3.6
    """Until that adds up to this, whichever goes unseen is a copy of the other."""
    overlap_m: float = 0.45
    overlap_s: float = 2.0
    """So is a track that goes undetected this near a detected one, for this long."""

    # From confirmed to dormant.
    walking_mps: float = 0.35
    """Someone who fades out faster than this is walking away, and does not become dormant."""
    leaving_s: float = 3.0
    """How long they stay present, in case they are only hidden."""
    hold_evidence: float = 6.0
    """What earns the whole hold time. Less earns far less, so that a ghost is not kept."""
