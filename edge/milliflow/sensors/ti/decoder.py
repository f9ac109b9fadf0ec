"""Finding whole packets in a UART stream that loses bytes."""

import logging

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.source import DropCounts
from milliflow.sensors.ti.packets import (
    MAGIC,
    PREFIX,
    DamageError,
    FirmwareError,
    packet_length,
    parse,
)

logger = logging.getLogger(__name__)

_EVIDENCE = 5  # Like packets in a row that show foreign firmware rather than damage.
_LONGEST_GAP = 1000  # A larger jump in the frame number is a restart.
_MAGIC_STARTS = tuple(MAGIC[:size] for size in range(1, len(MAGIC)))


class Decoder:
    """Bytes in, frames out. The frames do not depend on how the bytes are split."""

    def __init__(
        self, doppler_bin_mps: float | None = None, losses: DropCounts | None = None
    ) -> None:
        self.losses = losses or DropCounts()
        self._doppler_bin_mps = doppler_bin_mps
        self._buffer = bytearray()
        self._searched = 1
        self._last: int | None = None
        self._damaged_since = 0
        self._foreign = ("", 0)
        self._told_of_subframes = False

    @property
    def held_bytes(self) -> int:
        """Never much more than one packet's limit, between calls."""
        return len(self._buffer)

    def feed(self, data: bytes, *, last: bool = False) -> list[Frame]:
        """The frames that `data` completes. `last` says that no more will come."""
        self._buffer += data
        frames = []
        while self._align(last=last):
            try:
                packet = self._take(last=last)
                if packet is None:
                    break
                frame, subframe = parse(packet, self._doppler_bin_mps)
            except DamageError as error:
                self._reject(error)
                continue
            self._discard(len(packet))
            if self._accept(frame, subframe):
                frames.append(frame)
        if last and self._last is None and self._foreign[1]:
            raise self._refusal()
        return frames

    def _align(self, *, last: bool) -> bool:
        """Drop whatever precedes the next magic word, and say whether there is one."""
        start = self._buffer.find(MAGIC)
        junk = start if start >= 0 else len(self._buffer) - (0 if last else len(MAGIC) - 1)
        if junk > 0:
            self.losses.skipped_bytes += junk
            self._discard(junk)
        return start >= 0

    def _take(self, *, last: bool) -> bytes | None:
        buffer = self._buffer
        if len(buffer) >= PREFIX.size:
            length = packet_length(buffer)
            # A packet that has lost bytes runs into the next one, perhaps only into its magic.
            reach = length + len(MAGIC) - 1
            if buffer.find(MAGIC, self._searched, reach) >= 0:
                raise DamageError
            self._searched = max(1, min(len(buffer), reach) - len(MAGIC) + 1)
            undecided = len(buffer) < reach and buffer.endswith(_MAGIC_STARTS, 0, length)
            if len(buffer) >= length and (last or not undecided):
                return bytes(buffer[:length])
        if last:
            raise DamageError
        return None

    def _discard(self, size: int) -> None:
        del self._buffer[:size]
        self._searched = 1

    def _reject(self, error: DamageError) -> None:
        self._discard(1)
        self.losses.skipped_bytes += 1
        self.losses.damaged += 1
        self._damaged_since += 1
        if isinstance(error, FirmwareError):
            name, count = self._foreign
            self._foreign = (str(error), count + 1 if name == str(error) else 1)
            if self._foreign[1] >= _EVIDENCE:
                raise self._refusal()

    def _accept(self, frame: Frame, subframe: int) -> bool:
        self._foreign = ("", 0)
        if subframe:
            if not self._told_of_subframes:
                logger.warning("The radar sends sub-frames. Only the first of each frame is used")
            self._told_of_subframes = True
            return False
        if self._last is not None and frame.number is not None:
            absent = frame.number - self._last - 1
            if absent < _LONGEST_GAP:
                self.losses.missing += max(0, absent - self._damaged_since)
        self._last, self._damaged_since = frame.number, 0
        return True

    def _refusal(self) -> InputError:
        return InputError(
            f"cannot decode {self._foreign[0]}. Use the out-of-box demo of mmWave SDK 2 or 3, or "
            "3D people tracking, on an xWR1443, 1642, 1843, 6443 or 6843"
        )
