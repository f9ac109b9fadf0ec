"""Sending a `.cfg` to the command line of TI's demo firmware."""

import re
import time
from collections.abc import Sequence

import serial

from milliflow.errors import InputError, printable
from milliflow.sensors.sensor import SensorError
from milliflow.sensors.ti.packets import MAGIC
from milliflow.sensors.ti.ports import discard_input, set_baud

FIRST_REPLY_S = 0.6
REPLY_S = 4.0
"""sensorStart calibrates the radio before it answers."""

_ATTEMPTS = 3
_SETTLE_S = 0.1
_CHARACTER_S = 0.001
_MAX_REPLY_BYTES = 1 << 14
_ACCEPTED = re.compile(rb"Done|Ignored")
_REFUSED = re.compile(rb"Error|not recognized")
_VERDICT = re.compile(_ACCEPTED.pattern + b"|" + _REFUSED.pattern)
_PROMPT = b":/>"


class NoAnswerError(SensorError):
    """The board neither accepted nor refused a command."""


class Console:
    """The board echoes each line, says `Done` or what is wrong, and prompts.

    Args:
        low_power: MMWAVE-L-SDK firmware, which loses characters that come without a pause.
    """

    def __init__(self, port: serial.Serial, *, low_power: bool) -> None:
        self._port, self._low_power = port, low_power

    def send_first(self, command: str, bauds: Sequence[int]) -> None:
        """Find the board at one of `bauds`, in turn, and have it accept the first command.

        Stray bytes, as from a modem manager's probe, spoil the first line that the board reads.
        So a refusal is believed only when it is repeated on a cleared line.
        """
        for baud in bauds:
            set_baud(self._port, baud)
            reply = self._exchange(command, FIRST_REPLY_S)
            for _ in range(_ATTEMPTS - 1):
                if _is_accepted(reply) or not (_REFUSED.search(reply) or _PROMPT in reply):
                    break
                self._clear_line()
                reply = self._exchange(command, FIRST_REPLY_S)
            if _VERDICT.search(reply):
                break
        # Low-power firmware may call it an error to stop a radar that is not running.
        if not (self._low_power and command.startswith("sensorStop") and b"Error" in reply):
            self._check(command, reply)

    def send(self, command: str) -> bytes:
        """Have the board accept a command, and give any packet bytes that came after its reply."""
        name, *arguments = command.split()
        if name == "baudRate" and arguments and arguments[0].isdecimal():
            self._exchange(command, _SETTLE_S)  # The reply comes at the new rate, if at all.
            set_baud(self._port, int(arguments[0]))
            self._clear_line()
            return b""
        reply = self._exchange(command, REPLY_S)
        if b"not recognized" in reply and f"'{name}".encode() not in reply:
            self._clear_line()  # The board quotes something that we did not send.
            reply = self._exchange(command, REPLY_S)
        text, magic, rest = reply.partition(MAGIC)
        if not (name == "sensorStart" and magic and not _REFUSED.search(text)):
            self._check(command, reply)
        return magic + rest

    def warm_reset(self) -> None:
        """Have an xWRL6432 boot again. It does not answer, and comes back at its first rate."""
        self._exchange("sensorWarmRst 0", _SETTLE_S)

    def _exchange(self, command: str, timeout_s: float) -> bytes:
        port, line = self._port, command.encode() + b"\n"
        discard_input(port)
        if self._low_power:
            for character in line:
                port.write(bytes([character]))
                time.sleep(_CHARACTER_S)
        else:
            port.write(line)
        deadline_s, reply = time.monotonic() + timeout_s, b""
        while time.monotonic() < deadline_s:
            more = port.read(port.in_waiting or 1)
            reply = (reply + more)[-_MAX_REPLY_BYTES:]
            verdict = _VERDICT.search(reply)
            if verdict and (not more or _PROMPT in reply[verdict.end() :]):
                break
            if command.startswith("sensorStart") and MAGIC in reply:
                break
        return reply

    def _clear_line(self) -> None:
        """End whatever the board has read so far, and let it answer that."""
        self._port.write(b"\n")
        time.sleep(_SETTLE_S)

    def _check(self, command: str, reply: bytes) -> None:
        if _REFUSED.search(reply):
            text = reply.replace(command.encode(), b"", 1).decode("ascii", "replace")
            words = " ".join(printable(text).split())
            raise InputError(
                f"the board refused {printable(command)!r}: {words[:200]}. Use a .cfg made for its "
                "firmware's version, and reset the board if it has been configured before"
            )
        if not _ACCEPTED.search(reply):
            raise NoAnswerError(
                f"{self._port.port} did not answer {command.split()[0]!r}. Check that it is the "
                "command port and that the board is not in flashing mode, then reset the board"
            )


def _is_accepted(reply: bytes) -> bool:
    return bool(_ACCEPTED.search(reply)) and not _REFUSED.search(reply)
