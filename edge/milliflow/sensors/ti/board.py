"""A TI board on its serial ports: one for commands and one for data, or one for both."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from milliflow.config.sensor import SensorSettings
from milliflow.frames import Frame
from milliflow.sensors.sensor import Sensor, SensorError
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.console import Console, NoAnswerError
from milliflow.sensors.ti.decoder import Decoder
from milliflow.sensors.ti.ports import discard_input, open_port, set_baud, sibling_port
from milliflow.sensors.ti.wiring import Wiring, possible_wirings

logger = logging.getLogger(__name__)

REBOOT_S = 2.0
LISTEN_S = 0.7
"""Long enough for a whole packet from a board that sends two a second."""


class TiBoard(Sensor):
    """`ti:PORT`, where PORT is the data port, or `ti:`. Without a `.cfg`, it only listens."""

    kind = "ti"
    connect_s = 15.0

    def __init__(self, address: str, settings: SensorSettings) -> None:
        super().__init__(address, settings)
        self.name = address or "the TI board"
        self._cfg = Cfg.read(settings.ti.cfg) if settings.ti.cfg else None
        if self._cfg:
            self.description = self._cfg.as_json()
            self.silence_s = max(self.silence_s, 3 * self._cfg.period_s)
        self._configured = False
        self._heard: Wiring | None = None
        """Where frames last came from."""
        self._early: list[Frame] = []
        self._skipped_before = 0

    def connect(self, stack: ExitStack) -> None:
        if self._cfg is None:
            self._open(self._find_stream(), stack)
            return
        with ExitStack() as ports:
            if not self._start(self._cfg, ports) or not self._needs_reset(self._cfg):
                stack.enter_context(ports.pop_all())
                return
            logger.info("%s accepted the .cfg but sends nothing, so it is reset", self.name)
            with self._console(self._cfg) as console:
                console.warm_reset()
        time.sleep(REBOOT_S)  # With its ports closed, since they may come back under other names.
        self._configured = False
        self._start(self._cfg, stack)

    def read(self) -> Iterable[Frame]:
        frames = self._early + self._decoder.feed(self._port.read(self._port.in_waiting or 1))
        self._early = []
        if frames:
            self._skipped_before, self._heard = self.losses.skipped_bytes, self._wiring
        return frames

    def symptom(self) -> str:
        if self.losses.skipped_bytes > self._skipped_before:
            return (
                "sends garbage: bytes, but no whole frame. Check that it is the data port, at "
                f"{self._wiring.data_baud} baud, and that no other program reads it"
            )
        if self._cfg is None:
            return "is silent. If the board has not been started, give its .cfg with --cfg"
        return "is silent. Check that it is the data port, and reset the board"

    def _wirings(self) -> list[Wiring]:
        wirings = possible_wirings(self.address, self.settings.ti, self._cfg)
        return sorted(wirings, key=lambda wiring: wiring != self._heard)

    def _open(self, wiring: Wiring, stack: ExitStack) -> None:
        self._port = stack.enter_context(open_port(wiring.data_port, wiring.data_baud))
        self._wiring, self.name = wiring, wiring.data_port
        self._restart_decoding()

    def _find_stream(self) -> Wiring:
        """The wiring on which packets arrive, or else the likeliest."""
        wirings = self._wirings()
        for wiring in wirings if len(wirings) > 1 else ():
            with open_port(wiring.data_port, wiring.data_baud) as port:
                decoder = Decoder(live=True)
                deadline_s = time.monotonic() + LISTEN_S
                while time.monotonic() < deadline_s:
                    if decoder.feed(port.read(port.in_waiting or 1)):
                        return wiring
        return wirings[0]

    def _start(self, cfg: Cfg, stack: ExitStack) -> bool:
        """Open the first wiring on which the board responds. True if it was sent the `.cfg`."""
        errors = []
        for wiring in self._wirings():
            with ExitStack() as ports:
                try:
                    self._open(wiring, ports)
                    was_sent = self._configure_unless_running(cfg)
                except SensorError as error:
                    errors.append(error)
                    continue
                stack.enter_context(ports.pop_all())
                self._configured = True
                return was_sent
        raise errors[0]

    def _configure_unless_running(self, cfg: Cfg) -> bool:
        three_frames_s = 3 * cfg.period_s + 0.05
        if cfg.once_per_boot and self._is_streaming(three_frames_s + LISTEN_S):
            if not self._configured:
                logger.warning(
                    "%s is already running, so it keeps its configuration. If %s has changed, "
                    "replug the board", self.name, cfg.path,
                )  # fmt: skip
            return False
        # A board that has recovered by itself is left alone too.
        if self._configured and not cfg.once_per_boot and self._is_streaming(three_frames_s):
            return False
        try:
            first_bytes = self._configure(cfg)
        except NoAnswerError:
            # In its low-power mode, a running xWRL board no longer listens.
            set_baud(self._port, self._wiring.data_baud)
            discard_input(self._port)
            if not self._is_streaming(three_frames_s):
                raise
            logger.warning(
                "%s is running and takes no commands, so it keeps its configuration. Reset it to "
                "apply %s", self.name, cfg.path,
            )  # fmt: skip
            return False
        self._restart_decoding()
        self._early = self._decoder.feed(first_bytes)
        return True

    def _configure(self, cfg: Cfg) -> bytes:
        """Send every command, and give any data that came with the last reply."""
        first, *rest = cfg.commands_to_send()
        # A board that has run before is still at the rate that its .cfg set.
        bauds = [self.settings.ti.command_baud]
        if self._wiring.one_port and self._wiring.data_baud not in bauds:
            bauds.append(self._wiring.data_baud)
        with self._console(cfg) as console:
            console.send_first(first, bauds if self._configured else 2 * bauds)
            discard_input(self._port)  # It holds frames of the old configuration.
            data = b""
            for command in rest:
                data = console.send(command)
        return data

    @contextmanager
    def _console(self, cfg: Cfg) -> Iterator[Console]:
        with ExitStack() as stack:
            port = self._port
            if not self._wiring.one_port:
                name = self._wiring.command_port or sibling_port(self._wiring.data_port)
                port = stack.enter_context(open_port(name, self.settings.ti.command_baud))
            yield Console(port, low_power=cfg.low_power)

    def _needs_reset(self, cfg: Cfg) -> bool:
        """An xWRL6432 may answer `Done` to every line of a second `.cfg`, and never stream."""
        if not cfg.low_power or cfg.for_xwrl6844:
            return False
        return not self._is_streaming(self.silence_s + self.startup_s)

    def _restart_decoding(self) -> None:
        doppler_bin_mps = self._cfg.doppler_bin_mps if self._cfg else None
        self._decoder = Decoder(doppler_bin_mps, self.losses, live=True)
        self._skipped_before = self.losses.skipped_bytes
        self._early = []

    def _is_streaming(self, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        frames: list[Frame] = []
        while time.monotonic() < deadline_s:
            frames = [*frames[-1:], *self.read()]
            if len({frame.number for frame in frames}) > 1:
                self._early = frames
                return True
        return False
