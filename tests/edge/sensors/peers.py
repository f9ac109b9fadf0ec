"""The far ends of live sources. Each has `source`, `settings` and a `trouble` that can be set."""

import array
import contextlib
import fcntl
import itertools
import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

import numpy as np
from serial.serialposix import TCGETS2
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo
from websockets.exceptions import WebSocketException
from websockets.sync.server import serve

from milliflow.config import load_config
from tests.edge.sensors import packets

TROUBLES = ("unplugged", "silent", "frozen", "garbage")
CFG = "% A comment\r\nsensorStop\r\n\r\nflushCfg\r\nframeCfg 0 1 16 0 50 1 0\r\nsensorStart"
LOW_POWER_CFG = """sensorStop 0
channelCfg 7 3 0
chirpComnCfg 8 0 0 256 4 28 0
frameCfg 2 8 600 16 50 0
guiMonitor 2 0 0 0 0 0 0 0 0 0 0
baudRate 1250000
sensorStart 0 0 0 0
"""
XWRL6844_CFG = """sensorStop 0
channelCfg 153 255 0
chirpComnCfg 8 0 0 256 1 13.1 3
frameCfg 64 0 1358 1 50 0
guiMonitor 1 0 0 0 0 0
sensorStart 0 0 0 0
"""


def milliflow(*args, **options):
    command = [sys.executable, "-m", "milliflow", *map(str, args)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def until(items, wanted, timeout_s=30):
    """Take from `items` up to and including the first that is `wanted`, leaving out None."""
    taken, deadline_s = [], time.monotonic() + timeout_s
    for item in items:
        assert time.monotonic() < deadline_s, f"gave up after {str(taken[-1:])[:300]}"
        if item is not None:
            taken.append(item)
            if wanted(item):
                return taken
    raise AssertionError("the stream ended")


def take(items, count):
    counter = itertools.count(1)
    return until(items, lambda _: next(counter) == count)


class Peer(contextlib.AbstractContextManager):
    trouble = None

    def config(self, **more):
        return load_config(None, self.settings | more)

    def flags(self):
        return [f"--set={key}={value}" for key, value in self.settings.items()]


class Board(Peer):
    """A TI board on two pseudo-terminals. It sends `capture` in random chunks, or else a person."""

    def __init__(
        self, folder, *, capture=None, configured=False, refuse=None, period_s=0.05, stray=b""
    ):
        self._links = [Path(folder) / name for name in ("command", "data")]
        self._capture, self._refuse, self.period_s = capture, refuse, period_s
        self.source, self.settings, self.commands = f"ti:{self._links[1]}", {}, []
        if not configured:
            (Path(folder) / "board.cfg").write_text(CFG)
            self.settings["sensor.ti.cfg"] = str(Path(folder) / "board.cfg")
            self.settings["sensor.ti.command_port"] = str(self._links[0])
        self.running = self._autostart = configured
        self.sent = []
        """The monotonic time at which each frame went out, by its number."""
        self._ends, self._typed, self._closing = [], stray, False
        self._random = random.Random(0)
        self._plug()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        self._unplug()

    @property
    def plugged(self):
        return bool(self._ends)

    def _plug(self):
        for link in self._links:
            self._ends.append(os.openpty())
            tty.setraw(self._ends[-1][1])
            os.set_blocking(self._ends[-1][0], False)
            link.symlink_to(os.ttyname(self._ends[-1][1]))

    def _unplug(self):
        for link in self._links:
            link.unlink(missing_ok=True)
        for end in itertools.chain(*self._ends):
            os.close(end)
        self._ends, self.running = [], self._autostart

    def _run(self):
        due_s = 0
        while not self._closing:
            if self.trouble == "unplugged":
                self._unplug()
                time.sleep(0.005)
                continue
            if not self._ends:
                self._plug()
            if select.select([self._ends[0][0]], [], [], 0.002)[0]:
                self._answer()
            if self.running and self._capture is not None:
                size = self._random.randint(1, 700)
                self._capture = self._capture[self._send(self._capture[:size]) :]
            elif self.running and time.monotonic() > due_s and self.trouble != "silent":
                due_s = max(due_s, time.monotonic() - self.period_s / 2) + self.period_s
                self._send(self._next_packet())

    def _next_packet(self):
        if self.trouble == "garbage":
            return self._random.randbytes(500)
        if self.trouble != "frozen" or not self.sent:
            self.sent.append(time.monotonic())
        return packets.out_of_box(len(self.sent) - 1, packets.person(len(self.sent) - 1))

    def _send(self, data):
        with contextlib.suppress(BlockingIOError):
            return os.write(self._ends[1][0], data)
        return 0

    def _answer(self):
        *lines, self._typed = (self._typed + os.read(self._ends[0][0], 4096)).split(b"\n")
        for line in [line.decode("latin-1") for line in lines if self.trouble != "silent"]:
            self.commands.append(line)
            verdict = "Done"
            if not line:
                verdict = ""
            elif line == self._refuse or not line.isascii():
                verdict = f"'{line}' is not recognized as a CLI command"
            elif line == "sensorStop" and not self.running:
                verdict = "Ignored: Sensor is already stopped\n\rDone"
            os.write(self._ends[0][0], f"{line}\n\r{verdict}\n\rmmwDemo:/>".encode())
            if line in ("sensorStart", "sensorStop"):
                self.running = line == "sensorStart"
                time.sleep(0.05 * self.running)  # Calibration.


class TrackingBoard(Board):
    """An IWR6843 that tracks people, at its worst: once stopped, it needs a replug to stream."""

    def __init__(self, folder):
        self._has_hung = False
        super().__init__(folder)
        tracking = "trackingCfg 1 2 800 30 46 96 50\nsensorStart"
        (Path(folder) / "board.cfg").write_text(CFG.replace("sensorStart", tracking))

    def _unplug(self):
        self._has_hung = False
        super()._unplug()

    def _answer(self):
        was_running = self.running
        super()._answer()
        self._has_hung |= was_running and not self.running
        self.running &= not self._has_hung


class LowPowerBoard(Board):
    """An xWRL6432: commands and data share one port, whose rate the `baudRate` command changes.

    It hears nothing at another rate. If it `sleeps`, it hears nothing once it is running. If it
    does not, only the first configuration since it booted makes it stream. In an `empty` room it
    sends packets only if its statistics are on.
    """

    cfg, data_end = LOW_POWER_CFG, 0

    def __init__(self, folder, *, sleeps=False, empty=False):
        self.bauds, self._sleeps, self._empty = [115_200, 1_250_000], sleeps, empty
        self._starts, self._statistics = 0, False
        super().__init__(folder)
        (Path(folder) / "board.cfg").write_text(self.cfg)
        del self.settings["sensor.ti.command_port"]
        self.source = f"ti:{self._links[self.data_end]}"

    def _rates_match(self, end):
        settings = array.array("i", [0] * 64)
        fcntl.ioctl(self._ends[end][1], TCGETS2, settings)
        return settings[10] == self.bauds[end]

    def _next_packet(self):
        self.sent.append(time.monotonic())
        if self._empty:
            return packets.low_power(len(self.sent), []) * self._statistics
        return packets.low_power(len(self.sent), [(len(self.sent), 2000, 0, 50, 80, 40)])

    def _send(self, data, end=None):
        end = self.data_end if end is None else end
        with contextlib.suppress(BlockingIOError):
            os.write(self._ends[end][0], data if self._rates_match(end) else b"\xfe" * len(data))

    def _answer(self):
        typed = os.read(self._ends[0][0], 4096)
        if not self._rates_match(0) or (self.running and self._sleeps):
            return
        *lines, self._typed = (self._typed + typed).split(b"\n")
        for line in filter(None, map(bytes.decode, lines)):
            self.commands.append(line)
            name, *arguments = line.split()
            if name == "baudRate":
                self.bauds[0] = int(arguments[0])
            elif name == "sensorWarmRst":
                self.bauds[0], self._starts = 115_200, 0
            else:
                verdict = "Error -1" if name == "sensorStop" and not self.running else "Done"
                self._send(f"{line}\r\n{verdict}\r\nmmwDemo:/>".encode(), 0)
            if name == "guiMonitor":
                self._statistics = arguments[5] == "1"
            self._starts += name == "sensorStart"
            self.running = name == "sensorStart" and self._starts == 1


class Xwrl6844(LowPowerBoard):
    """Like an xWRL6432, but its data has a port of its own, at a fixed rate."""

    cfg, data_end = XWRL6844_CFG, 1


def list_as_usb(monkeypatch, *boards):
    """Make pyserial list these boards' ports as an XDS110's, and no other port."""
    listed = [
        usb_port(os.path.realpath(link), f"1-{socket}:1.{interface}")
        for socket, board in enumerate(boards)
        for link, interface in zip(board._links, (0, 3), strict=True)
    ]
    monkeypatch.setattr(list_ports, "comports", lambda: listed[::-1])


def usb_port(device, location, ids=(0x0451, 0xBEF3), description="n/a"):
    port = ListPortInfo(device, skip_link_detection=True)
    port.vid, port.pid = ids
    port.serial_number, port.location, port.description = "R0081038", location, description
    return port


class Engine(Peer):
    """The EVK engine on loopback. It answers a query only once started, with what it was asked."""

    def __init__(self, folder=None, *, older=False):
        self._older, self._trouble, self._count = older, None, 0
        self.settings, self.received, self._links = {}, [], []
        self._listen(0)
        self.source = f"vayyar-evk://127.0.0.1:{self._port}"

    @property
    def trouble(self):
        return self._trouble

    @trouble.setter
    def trouble(self, trouble):
        if trouble == "unplugged":
            self.__exit__()
        elif self._trouble == "unplugged":
            self._listen(self._port)
        self._trouble = trouble

    def __exit__(self, *_):
        self._server.shutdown()
        for link in self._links:
            link.close()

    def _listen(self, port):
        self._server = serve(self._talk, "127.0.0.1", port, close_timeout=0.1)
        self._port = self._server.socket.getsockname()[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def _talk(self, link):
        self._links.append(link)
        outputs, started = [], False
        with contextlib.suppress(WebSocketException):
            for message in map(json.loads, link):
                self.received.append(message)
                name = message["ID"]
                started = {"START": True, "STOP": False}.get(name, started)
                if name == "SET_OUTPUTS":
                    outputs = message["Payload"]["binary_outputs"]
                elif message == {"Type": "QUERY", "ID": "BINARY_DATA"} and started:
                    time.sleep(0.08)
                    link.send(json.dumps({"ID": "GET_STATUS", "Payload": {"status": "IMAGING"}}))
                    if self._trouble != "silent":
                        link.send(self._reply(outputs))

    def _reply(self, outputs):
        if self._trouble == "garbage":
            return random.Random(0).randbytes(100)
        self._count += self._trouble != "frozen"
        rows = np.delete(packets.person(self._count), 3, axis=1) + np.array([0, 0, 1.5, 0])
        padded = np.vstack([rows, np.zeros((10, 4))])
        known = {
            "points_Locs": padded[:, :3],
            "points_absValues": padded[:, 3:],
            "points_pointsCount": np.float64(len(rows)),
        }
        known = {"RawPoints": rows} if self._older else known
        return packets.evk_reply(**{name: known[name] for name in outputs if name in known})


class Library(Peer):
    """The `vtrigU` double, installed in a folder."""

    source = "vayyar:"

    def __init__(self, folder):
        self._folder = Path(folder)
        module = shutil.copy(Path(__file__).parent / "vtrig_double.py", self._folder / "vtrigU.py")
        self.settings = {"sensor.vayyar.module": str(module)}

    def __setattr__(self, name, value):
        if name == "trouble":
            (self._folder / "trouble").write_text(value or "")
        super().__setattr__(name, value)

    def __exit__(self, *_):
        pass

    @property
    def calls(self):
        return (self._folder / "calls").read_text().split()


class Bridge(Peer):
    """`milliflow bridge` in a process of its own."""

    def __init__(self, source, *flags):
        self.settings = {}
        self.process = milliflow("bridge", source, "--port", 0, *flags)
        line = next(line for line in self.process.stderr if line.startswith("Serving"))
        self.source = line.split()[-1]

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.communicate(timeout=20)
