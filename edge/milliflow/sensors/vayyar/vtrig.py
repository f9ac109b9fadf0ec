"""A vTrig board, through the process that owns its library."""

import json
import math
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, cast

import numpy as np

from milliflow.config.sensor import SensorSettings
from milliflow.errors import InputError
from milliflow.frames import Sweep
from milliflow.radar import vtrig
from milliflow.sensors.sensor import Sensor, SensorError
from milliflow.sensors.vayyar import worker

_INIT_S = 20.0
_STANDBY_S = 1.0


class Vtrig(Sensor):
    """`vayyar:`."""

    kind = "vayyar"

    def __init__(self, address: str, settings: SensorSettings) -> None:
        super().__init__(address, settings)
        if address:
            raise InputError("`vayyar:` takes no address. For the EVK engine, use vayyar-evk://")
        self.name = "the vTrig"
        sweep = settings.vayyar
        self.description = sweep.model_dump(exclude={"module"})
        least_s = sweep.transmitters * sweep.tones / (sweep.rbw_khz * 1e3)
        self.silence_s = max(self.silence_s, 4 * least_s)
        self._first_sweep_s: float | None = None

    def connect(self, stack: ExitStack) -> None:
        module = self.settings.vayyar.module
        request = {**self.description, "module": module and str(module), "path": sys.path}
        self._process = subprocess.Popen(
            [sys.executable, "-I", worker.__file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        stack.callback(self._end)
        self._requests.write(json.dumps(request, default=str).encode() + b"\n")
        self._requests.flush()
        with self._deadline(_INIT_S):
            reply = self._reply()
        # An unchanged layout stays the same object, so that nothing is planned for it again.
        if (description := {**self.description, **reply}) != self.description:
            freqs_hz = np.array(reply["freqs_mhz"]) * 1e6
            self._layout = vtrig.layout(freqs_hz, reply["tx_ports"], reply["rx_ports"])
            self._shape = (len(reply["tx_ports"]), len(reply["rx_ports"]), len(freqs_hz))
            self.description = description
        # A first sweep may be slow. Once that is measured, a hung library is waited for less.
        if self._first_sweep_s is None:
            self._timeout_s = self.silence_s + self.startup_s
        else:
            self._timeout_s = max(self.silence_s, 2 * self._first_sweep_s)

    def read(self) -> list[Sweep]:
        iq, asked_s = np.empty(self._shape, np.complex64), time.monotonic()
        with self._deadline(self._timeout_s):
            if (count := self._reply()["samples"]) != math.prod(self._shape):
                raise SensorError(f"{self.name} sends garbage: {count} samples for {self._shape}")
            if cast(Any, self._replies).readinto(iq.view(np.uint8).reshape(-1).data) != iq.nbytes:
                raise SensorError("the vtrigU library has crashed")
        if self._first_sweep_s is None:
            self._first_sweep_s = time.monotonic() - asked_s
        self._timeout_s = self.silence_s
        if np.isfinite(iq).mean() > 0.5 and iq.any():
            return [Sweep(None, iq, self._layout)]
        self.losses.damaged += 1
        return []

    def symptom(self) -> str:
        return "sends garbage: its samples are all zero, or not numbers"

    def _reply(self) -> dict[str, Any]:
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise SensorError("the vtrigU library has crashed")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise (InputError if reply["setup"] else SensorError)(reply["error"])
        return reply

    @contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        """Kill the process if the block takes too long, which ends any read of its pipe."""
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self._process.kill()

        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if late.is_set():
                raise SensorError(f"{self.name} is silent: its library does not return")

    def _end(self) -> None:
        with suppress(OSError):
            self._requests.close()
        self._replies.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STANDBY_S)
        self._process.kill()
        self._process.wait()
