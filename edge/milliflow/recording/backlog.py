"""Which of a recording's frames the live run processed.

A frame is recorded when it arrives, before it is known whether the frame queue will drop it. So
the state of the queue is recorded with each arrival, and replay repeats what the queue did.
"""

from collections import deque
from typing import Annotated

from pydantic import Field

from milliflow.frames import Fault, Reading
from milliflow.schema import Strict

_Count = Annotated[int, Field(ge=0, le=1024)]


class Backlog(Strict):
    """The frame queue, as a reading found it on arrival."""

    waiting: _Count = 0
    """Earlier frames that the pipeline had not yet taken."""
    dropped: _Count = 0
    """How many of those, oldest first, the queue then dropped."""


NO_BACKLOG = Backlog()


class QueueReplay:
    """Takes recorded arrivals, and gives the readings that left the queue for the pipeline."""

    def __init__(self) -> None:
        self._queue: deque[Reading] = deque()

    def arrive(self, reading: Reading, backlog: Backlog) -> tuple[list[Reading], int]:
        """The readings now known to have been processed, and how many frames were dropped."""
        frames = [item for item in self._queue if not isinstance(item, Fault)]
        # Negative if the replay began at a later file, and so lacks the oldest waiting frames.
        taken = len(frames) - backlog.waiting
        dropped = frames[max(taken, 0) : max(taken + backlog.dropped, 0)]
        for frame in dropped:
            self._queue.remove(frame)
        self._queue.append(reading)
        processed = []
        while self._queue and (taken > 0 or isinstance(self._queue[0], Fault)):
            processed.append(self._queue.popleft())
            taken -= not isinstance(processed[-1], Fault)
        return processed, len(dropped)

    def remaining(self) -> list[Reading]:
        """At the end of the recording: a run that is stopped processes what is still queued."""
        return list(self._queue)
