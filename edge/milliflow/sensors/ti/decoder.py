"""Finding whole packets in a UART stream that loses bytes."""

import logging

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.frame_numbers import NumberCheck
from milliflow.sensors.source import DropCounts
from milliflow.sensors.ti.packets import (
    MAGIC,
    PREFIX,
    DamageError,
    FirmwareError,
    Packet,
    packet_length,
    parse,
)

logger = logging.getLogger(__name__)

_FOREIGN_PACKETS = 5
"""This many alike, with no points decoded between them, show foreign firmware and not damage."""
_MAGIC_STARTS = tuple(MAGIC[:size] for size in range(1, len(MAGIC)))


class Decoder:
    """Bytes in, frames out. The frames do not depend on how the bytes are split.

    Args:
        doppler_bin_mps: The speed of a Doppler bin, which SDK 1 and 2 do not send.
        losses: The counts to add to.
        live: Do not delay the first frame so as to check its number.
    """

    def __init__(
        self,
        doppler_bin_mps: float | None = None,
        losses: DropCounts | None = None,
        *,
        live: bool = False,
    ) -> None:
        self.losses = losses or DropCounts()
        self._doppler_bin_mps = doppler_bin_mps
        self._buffer = bytearray()
        self._searched = 1
        self._numbers = NumberCheck(self.losses, hold_first=not live)
        self._seen_points = False
        self._foreign = ("", 0)
        self._warned_of_subframes = False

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
                whole = self._take(last=last)
                if whole is None:
                    break
                packet = parse(whole, self._doppler_bin_mps)
            except DamageError as error:
                self._reject(error)
                continue
            self._discard(len(whole))
            frames += self._accept(packet)
        if last and not self._seen_points and self._foreign[1]:
            raise self._refusal()
        return frames + self._numbers.flush() if last else frames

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
        self._numbers.count_undecodable()
        if isinstance(error, FirmwareError):
            name, count = self._foreign
            self._foreign = (str(error), count + 1 if name == str(error) else 1)
            if self._foreign[1] >= _FOREIGN_PACKETS:
                raise self._refusal()

    def _accept(self, packet: Packet) -> list[Frame]:
        if len(packet.frame.xyz):  # Any firmware's empty packets look alike.
            self._foreign, self._seen_points = ("", 0), True
        if packet.subframe:
            if not self._warned_of_subframes:
                logger.warning("The radar sends sub-frames. Only the first of each frame is used")
            self._warned_of_subframes = True
            return []
        self.losses.invalid_points += packet.invalid_points
        return self._numbers.add(packet.frame)

    def _refusal(self) -> InputError:
        return InputError(
            f"cannot decode {self._foreign[0]}. Use an out-of-box, motion and presence, 3D people "
            "tracking or overhead demo"
        )
