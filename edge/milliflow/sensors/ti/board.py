"""A TI board on its serial ports: one for commands and one for data, or one for both."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack

from milliflow.config.sensor import SensorSettings
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.sensor import Sensor
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.console import Console, NoAnswerError
from milliflow.sensors.ti.decoder import Decoder
from milliflow.sensors.ti.ports import discard_input, open_port, set_baud, sibling_port

logger = logging.getLogger(__name__)

_LOW_POWER_COMMANDS = {"chirpComnCfg", "chirpTimingCfg", "baudRate"}
"""Only a `.cfg` for MMWAVE-L-SDK firmware, as on the xWRL6432, has these."""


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
        commands = [command.split() for command in self._cfg.commands] if self._cfg else []
        self._low_power = any(name in _LOW_POWER_COMMANDS for name, *_ in commands)
        ti = settings.ti
        self._one_port = ti.command_port == address or (self._low_power and not ti.command_port)
        self._data_baud = ti.command_baud if self._one_port else ti.data_baud
        for name, *arguments in commands:
            sets_baud = name == ("baudRate" if self._one_port else "configDataPort")
            if sets_baud and arguments and arguments[0].isdecimal():
                self._data_baud = int(arguments[0])
        self._configured = False
        self._early: list[Frame] = []
        self._skipped_before = 0

    def connect(self, stack: ExitStack) -> None:
        self._port = stack.enter_context(open_port(self.address, self._data_baud))
        self._restart_decoding()
        # Some firmware cannot be configured twice, so a board that has recovered is left alone.
        if self._cfg is None or (self._configured and self._is_streaming(self._cfg.period_s)):
            return
        try:
            first_bytes = self._configure(self._cfg)
        except NoAnswerError:
            # In its low-power mode, a running board no longer listens.
            set_baud(self._port, self._data_baud)
            if not (self._one_port and self._is_streaming(self._cfg.period_s)):
                raise
            logger.warning(
                "%s is running and takes no commands, so it keeps its configuration. Reset it to "
                "apply %s", self.name, self._cfg.path,
            )  # fmt: skip
        else:
            self._restart_decoding()
            self._early = self._decoder.feed(first_bytes)
        self._configured = True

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
                f"{self._data_baud} baud, and that no other program reads it"
            )
        if self._cfg is None:
            return "is silent. If the board has not been started, give its .cfg with --cfg"
        return "is silent. Check that it is the data port, and reset the board"

    def _configure(self, cfg: Cfg) -> bytes:
        """Send every command, and give any data that came with the last reply."""
        ti, (first, *rest) = self.settings.ti, cfg.commands
        with ExitStack() as stack:
            port = self._port
            if not self._one_port:
                name = ti.command_port or sibling_port(self.address)
                port = stack.enter_context(open_port(name, ti.command_baud))
            # A board that has run before is still at the rate that its .cfg set.
            bauds = [ti.command_baud]
            if self._one_port and self._data_baud != ti.command_baud:
                bauds.append(self._data_baud)
            console = Console(port, low_power=self._low_power)
            console.send_first(first, bauds if self._configured else 2 * bauds)
            discard_input(self._port)  # It holds frames of the old configuration.
            data = b""
            for command in rest:
                data = console.send(command)
        return data

    def _restart_decoding(self) -> None:
        doppler_bin_mps = self._cfg.doppler_bin_mps if self._cfg else None
        self._decoder = Decoder(doppler_bin_mps, self.losses, live=True)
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
