"""What a running service says about itself, once a second. It holds no points and no positions."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from milliflow.schema import Strict

_STALE_S = 5.0


class LearntFloor(Strict):
    """The radar's mount, as people who walk show it."""

    height_m: float
    tilt_rad: float
    mismatch: str | None
    """A sentence with both mounts, while this one contradicts the settings."""


class Status(Strict):
    time_s: float
    source: str
    model: str | None
    """None until a bridge has said which kind of sensor it serves."""
    engine: str | None
    state: str
    """A result's state, or `starting` before the first."""
    activity: str | None
    cause: str | None
    """Why the state is `fault`."""
    rate_hz: float | None
    """Frames a second, over the last few seconds."""
    counts: dict[str, int]
    failures: tuple[str, ...]
    """Why something that should be kept or published is not."""
    fallen: tuple[int, ...] = ()
    long_lie: tuple[int, ...] = ()
    blind: str | None = None
    """These three are the latest result's."""
    floor: LearntFloor | None = None
    """None until somebody has walked for long enough."""
    untracked_tilt_rad: float | None = None
    """The tilt that moving points show while no walker is followed, if newer than `floor`."""

    @property
    def incidents(self) -> str | None:
        """The open incidents, in words."""
        if not self.fallen:
            return None
        who = "1 person is" if len(self.fallen) == 1 else f"{len(self.fallen)} people are"
        return f"{who} down, with a long lie" if self.long_lie else f"{who} down"

    @property
    def alerts(self) -> list[str]:
        """What nobody who reads the state should miss."""
        incidents = [f"incident open: {self.incidents}"] if self.incidents else []
        return incidents + ([f"falls cannot be seen: {self.blind}"] if self.blind else [])

    @property
    def headline(self) -> str:
        detail = self.cause or self.activity
        return "; ".join([f"{self.state}: {detail}" if detail else self.state, *self.alerts])

    def write(self, path: Path) -> None:
        """Without a sync, and without failing: sensing matters more than this file."""
        draft = path.with_suffix(".tmp")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(self.model_dump_json() + "\n", encoding="utf-8")
            draft.replace(path)

    @classmethod
    def read(cls, path: Path) -> "Status | None":
        """None unless a service wrote it just now, and this user may read it."""
        try:
            status = cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return None
        return status if abs(time.time() - status.time_s) < _STALE_S else None
