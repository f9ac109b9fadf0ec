"""A TI chirp configuration: the commands that a board is sent, and what they imply."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from milliflow.errors import InputError

MAX_BYTES = 1 << 16

_LIGHT_M_S = 299_792_458.0
_LOW_POWER_COMMANDS = ("chirpComnCfg", "chirpTimingCfg", "baudRate")
_THREE_RECEIVERS = 0b111


@dataclass(frozen=True)
class Cfg:
    """A `.cfg` file."""

    path: Path
    commands: tuple[str, ...]
    period_s: float
    doppler_bin_mps: float | None
    """The speed of one Doppler bin, which SDK 1 and 2 leave the reader to work out."""

    @classmethod
    def read(cls, path: Path) -> "Cfg":
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a TI .cfg")
        lines = data.decode("utf-8-sig", "replace").splitlines()
        commands = tuple(filter(None, (" ".join(line.split("%")[0].split()) for line in lines)))
        try:
            period_s, doppler_bin_mps = _timing(commands)
        except (KeyError, IndexError, ValueError, ArithmeticError):
            period_s, doppler_bin_mps = math.nan, None
        if not 0 < period_s < math.inf:
            raise InputError(
                f"{path} has no usable frameCfg or subFrameCfg line. Give the .cfg, as plain text, "
                "that TI's visualiser saves for this board"
            )
        return cls(path, commands, period_s, doppler_bin_mps)

    @property
    def low_power(self) -> bool:
        """Whether it is for MMWAVE-L-SDK firmware, as on every xWRL board."""
        return any(command.split()[0] in _LOW_POWER_COMMANDS for command in self.commands)

    @property
    def for_xwrl6844(self) -> bool:
        """The other xWRL chips have only three receivers for `channelCfg` to switch on."""
        return self.low_power and (self.first_argument("channelCfg") or 0) > _THREE_RECEIVERS

    @property
    def once_per_boot(self) -> bool:
        """Whether it is for tracking firmware on an xWR chip, such as 3D people tracking.

        TI's guide requires a restart before a second configuration, and no command does that.
        """
        return not self.low_power and any(c.startswith("trackingCfg ") for c in self.commands)

    def first_argument(self, name: str) -> int | None:
        """Of the last such command, if it is a whole number."""
        found = [line.split()[1] for line in self.commands if line.startswith(f"{name} ")]
        return int(found[-1]) if found and found[-1].isdecimal() else None

    def commands_to_send(self) -> list[str]:
        """An xWRL board sends no packet for a frame with no TLV, so its statistics are turned on.

        Otherwise an empty room could not be told from a dead radar.
        """
        lines = [command.split() for command in self.commands]
        for words in lines:
            if words[0] == "guiMonitor" and words[6:7] == ["0"] and self.low_power:
                words[6] = "1"
        return [" ".join(words) for words in lines]

    def as_json(self) -> dict[str, Any]:
        return {"cfg": list(self.commands), "period_s": self.period_s}


def _timing(commands: tuple[str, ...]) -> tuple[float, float | None]:
    split = [command.split() for command in commands]
    arguments = {name: rest for name, *rest in split}
    if "advFrameCfg" in arguments:
        return sum(float(words[10]) for words in split if words[0] == "subFrameCfg") / 1e3, None
    frame = arguments["frameCfg"]
    # The AWR294x puts the number of ADC samples before the period, as an eighth argument.
    period_ms = float(frame[5 if len(frame) == 8 else 4])
    if "profileCfg" not in arguments:  # The xWRL boards, whose first arguments describe bursts.
        return period_ms / 1e3, None
    first, last, loops = map(float, frame[:3])
    _, start_ghz, idle_us, _, ramp_us = map(float, arguments["profileCfg"][:5])
    loop_s = (idle_us + ramp_us) * 1e-6 * (last - first + 1)
    bins = 2 ** math.ceil(math.log2(loops))
    return period_ms / 1e3, _LIGHT_M_S / (2 * start_ghz * 1e9 * loop_s * bins)
