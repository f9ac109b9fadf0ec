"""Opening a board's serial ports, and finding one from the other."""

import errno
import os
import sys

import serial
from serial.tools import list_ports

from milliflow.sensors.sensor import SensorError

# pyserial lets through what termios raises for a port that has just gone, and that is no OSError.
if sys.platform == "win32":
    _TermiosError = OSError
else:
    from termios import error as _TermiosError  # noqa: N812

_READ_S = 0.05
_REMEDY_FROM_ERRNO = {
    errno.ENOENT: "it does not exist. Plug the board in; its ports are under /dev/serial/by-id",
    errno.EACCES: "permission denied. Run `sudo usermod -aG dialout $USER`, then log in again",
    errno.EAGAIN: "another program has it open. Stop that program",
    errno.EBUSY: "another program has it open. Stop that program",
}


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


def sibling_port(name: str) -> str:
    """The other port of the same USB device. A guess by number could write to something else."""
    devices = [
        ((port.vid, port.pid, port.serial_number, (port.location or "").split(":")[0]), port.device)
        for port in list_ports.comports()
        if port.vid is not None
    ]
    names = (name, os.path.realpath(name))
    own = [usb for usb, device in devices if device in names]
    others = [device for usb, device in devices if usb in own and device not in names]
    if len(others) != 1:
        raise SensorError(
            f"cannot tell which command port belongs to {name}. Name it with "
            "--set sensor.ti.command_port=/dev/ttyACM0"
        )
    return str(others[0])
