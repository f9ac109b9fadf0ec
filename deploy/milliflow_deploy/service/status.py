"""What a running service says about itself, once a second. It holds no points and no positions."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from milliflow.schema import Strict

_STALE_S = 5.0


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
    """Why results or recordings are not being kept, or the room is not being published."""

    @property
    def headline(self) -> str:
        detail = self.cause or self.activity
        return f"{self.state}: {detail}" if detail else self.state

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
