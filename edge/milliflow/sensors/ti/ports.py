"""Opening a board's serial ports, and finding them among the machine's USB devices."""

import errno
import os
import re
import sys
from collections import defaultdict
from typing import NamedTuple

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from milliflow.sensors.sensor import SensorError

# pyserial lets through what termios raises for a port that has just gone, and that is no OSError.
if sys.platform == "win32":
    _TermiosError = OSError
else:
    from termios import error as _TermiosError  # noqa: N812

_READ_S = 0.05
_TI_USB_IDS = ((0x0451, 0xBEF3), (0x10C4, 0xEA70))
"""An XDS110 and a CP2105, as in the package's udev rules."""
_COMMAND_PORT = re.compile("Application/User|Enhanced")
_REMEDY_FROM_ERRNO = {
    errno.ENOENT: "it does not exist. Plug the board in; its ports are under /dev/serial/by-id",
    errno.EACCES: "permission denied. Run `sudo usermod -aG dialout $USER`, then log in again",
    errno.EAGAIN: "another program has it open. Stop that program",
    errno.EBUSY: "another program has it open. Stop that program",
}


class BoardPorts(NamedTuple):
    """A board's two serial ports. An xWRL6432 sends its data on `command` too."""

    command: str
    data: str


def open_port(name: str, baud: int) -> serial.Serial:
    try:
        return serial.Serial(name, baud, timeout=_READ_S, write_timeout=1, exclusive=True)
    except (serial.SerialException, ValueError, _TermiosError) as error:
        reason = _REMEDY_FROM_ERRNO.get(getattr(error, "errno", None) or 0, str(error))
        raise SensorError(f"cannot open {name}: {reason}") from None


def discard_input(port: serial.Serial) -> None:
    try:
        port.reset_input_buffer()
    except _TermiosError as error:
        raise OSError(*error.args) from None


def set_baud(port: serial.Serial, baud: int) -> None:
    try:
        if port.baudrate != baud:
            port.baudrate = baud
    except (ValueError, OverflowError, _TermiosError) as error:
        raise SensorError(f"cannot set {port.port} to {baud} baud: {error}") from None


def find_board() -> BoardPorts:
    """The ports of the one TI board that is plugged in. None or several is a `SensorError`."""
    boards = connected_boards()
    if len(boards) > 1:
        choices = " or ".join(f"ti:{board.data}" for board in boards)
        raise SensorError(f"{len(boards)} TI boards are plugged in. Choose one, as {choices}")
    if not boards:
        others = ", ".join(port for ports in _usb_devices().values() for port in ports) or "none"
        raise SensorError(
            "no TI board is plugged in. Check that its USB cable carries data. If it has a serial "
            f"adapter of its own, name the port, as in ti:/dev/ttyUSB0. USB serial ports: {others}"
        )
    return boards[0]


def connected_boards() -> list[BoardPorts]:
    """Every USB device with the two serial ports of TI's evaluation boards."""
    return [
        BoardPorts(*ports)
        for device, ports in _usb_devices().items()
        if device[:2] in _TI_USB_IDS and len(ports) == 2
    ]


def is_same_port(name: str, device: str) -> bool:
    """Whether `name`, which may be a link, stands for a listed `device`."""
    return device in (name, os.path.realpath(name))


def sibling_port(name: str) -> str:
    """The other port of the same USB device. A guess by number could write to something else."""
    for ports in _usb_devices().values():
        others = [port for port in ports if not is_same_port(name, port)]
        if len(ports) == 2 and len(others) == 1:
            return others[0]
    raise SensorError(
        f"cannot tell which command port belongs to {name}. Name it with "
        "--set sensor.ti.command_port=/dev/ttyACM0"
    )


def _usb_devices() -> dict[tuple[object, ...], list[str]]:
    """Each USB device's ports, the command port first, by vendor, product, serial and socket."""

    def order(port: ListPortInfo) -> tuple[bool, str, str]:
        # A location ends in the interface's number on Linux. Elsewhere the description tells.
        return not _COMMAND_PORT.search(port.description), port.location or "", port.device

    devices: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for port in sorted((p for p in list_ports.comports() if p.vid is not None), key=order):
        socket = (port.location or "").split(":")[0]
        devices[port.vid, port.pid, port.serial_number, socket].append(port.device)
    return devices
