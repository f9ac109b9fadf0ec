"""A TI board on its two serial ports."""

import re
import time
from collections.abc import Iterable
from contextlib import ExitStack

import serial

from milliflow.config.sensor import SensorSettings
from milliflow.errors import InputError, printable
from milliflow.frames import Frame
from milliflow.sensors.sensor import Sensor, SensorError
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.decoder import Decoder
from milliflow.sensors.ti.ports import discard_input, open_port, sibling_port

_FIRST_REPLY_S = 0.6
_REPLY_S = 4.0  # sensorStart calibrates the radio before it answers.
_MAX_REPLY_BYTES = 4096
_REFUSED = re.compile(rb"Error|not recognized")
_PROMPT = b":/>"


class TiBoard(Sensor):
    """`ti:PORT`, where PORT is the data port. Without a `.cfg`, it only listens."""

    kind = "ti"

    def __init__(self, address: str, settings: SensorSettings) -> None:
        super().__init__(address, settings)
        if not address:
            raise InputError("give the board's data port, as in ti:/dev/ttyACM1 or ti:COM4")
        self._cfg = Cfg.read(settings.ti.cfg) if settings.ti.cfg else None
        if self._cfg:
            self.description = self._cfg.as_json()
            self.silence_s = max(self.silence_s, 3 * self._cfg.period_s)
        self._configured = False
        self._early: list[Frame] = []
        self._skipped_before = 0

    def connect(self, stack: ExitStack) -> None:
        ti = self.settings.ti
        self._port = stack.enter_context(open_port(self.address, ti.data_baud))
        self._restart_decoding()
        # Some firmware cannot be configured twice, so a board that has recovered is left alone.
        if self._cfg is None or (self._configured and self._is_streaming(self._cfg.period_s)):
            return
        name = ti.command_port or sibling_port(self.address)
        with open_port(name, ti.command_baud) as port:
            first, *rest = self._cfg.commands
            _command(port, first, _FIRST_REPLY_S)
            discard_input(self._port)  # It holds frames of the old configuration.
            for command in rest:
                _command(port, command, _REPLY_S)
        self._configured = True
        self._restart_decoding()

    def read(self) -> Iterable[Frame]:
        frames = self._early + self._decoder.feed(self._port.read(self._port.in_waiting or 1))
        self._early = []
        if frames:
            self._skipped_before = self.losses.skipped_bytes
        return frames

    def symptom(self) -> str:
        if self.losses.skipped_bytes > self._skipped_before:
            return (
                "sends garbage: bytes, but no whole frame. Check that it is the data port, at "
                f"{self.settings.ti.data_baud} baud, and that no other program reads it"
            )
        if self._cfg is None:
            return "is silent. If the board has not been started, give its .cfg with --cfg"
        return "is silent. Check that it is the data port, and reset the board"

    def _restart_decoding(self) -> None:
        self._decoder = Decoder(self._cfg.doppler_bin_mps if self._cfg else None, self.losses)
        self._skipped_before = self.losses.skipped_bytes
        self._early = []

    def _is_streaming(self, period_s: float) -> bool:
        deadline_s = time.monotonic() + 3 * period_s + 0.05
        frames: list[Frame] = []
        while time.monotonic() < deadline_s:
            frames = [*frames[-1:], *self.read()]
            if len({frame.number for frame in frames}) > 1:
                self._early = frames
                return True
        return False


def _command(port: serial.Serial, command: str, patience_s: float) -> None:
    """Send one line. The board echoes it, says `Done` or what is wrong, and prompts."""
    discard_input(port)
    sent = command.encode()
    port.write(sent + b"\n")
    deadline_s, reply = time.monotonic() + patience_s, b""
    while time.monotonic() < deadline_s and len(reply) < _MAX_REPLY_BYTES:
        more = port.read(port.in_waiting or 1)
        reply += more
        if (b"Done" in reply or b"Ignored" in reply or _REFUSED.search(reply)) and (
            not more or reply.rstrip().endswith(_PROMPT)
        ):
            break
    words = " ".join(printable(reply.replace(sent, b"", 1).decode("ascii", "replace")).split())
    if _REFUSED.search(reply):
        raise InputError(
            f"the board refused {printable(command)!r}: {words[:200]}. Use a .cfg made for its "
            "firmware's version, and reset the board if it has been configured before"
        )
    if b"Done" not in reply and b"Ignored" not in reply:
        raise SensorError(
            f"{port.port} did not answer {command.split()[0]!r}. Check that it is the command port "
            "and that the board is not in flashing mode, then reset the board"
        )
