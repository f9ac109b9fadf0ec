"""Which ports a TI board uses, and at what rate, from the source, the settings and the `.cfg`."""

from typing import NamedTuple

from milliflow.config.sensor import TiSettings
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.ports import connected_boards, find_board, is_same_port

_DATA_BAUD = 921_600
_XWRL_DATA_BAUD = 1_250_000


class Wiring(NamedTuple):
    data_port: str
    data_baud: int
    command_port: str | None = None
    """None is the other port of the same USB device."""

    @property
    def one_port(self) -> bool:
        return self.command_port == self.data_port


def possible_wirings(address: str, ti: TiSettings, cfg: Cfg | None) -> list[Wiring]:
    """The likeliest first. An empty `address` stands for the one board that is plugged in."""
    if cfg is None:
        return _for_listening(address, ti)
    if ti.command_port == address:
        ports = [address]
    elif cfg.low_power and not cfg.for_xwrl6844 and not ti.command_port:
        ports = _single_ports(address)
    else:
        usual = _XWRL_DATA_BAUD if cfg.for_xwrl6844 else _DATA_BAUD
        baud = cfg.first_argument("configDataPort") or ti.data_baud or usual
        return [Wiring(address or find_board().data, baud, ti.command_port)]
    baud = cfg.first_argument("baudRate") or ti.command_baud
    return [Wiring(port, baud, port) for port in ports]


def _single_ports(address: str) -> list[str]:
    """TI's xWRL6432 boards have two ports, like the others, but only the first is wired."""
    if not address:
        return [find_board().command]
    return [*(b.command for b in connected_boards() if is_same_port(address, b.data)), address]


def _for_listening(address: str, ti: TiSettings) -> list[Wiring]:
    """With neither a port nor a `.cfg`, nothing says which kind of board it is."""
    if address:
        baud = ti.command_baud if ti.command_port == address else ti.data_baud or _DATA_BAUD
        return [Wiring(address, baud)]
    command, data = find_board()
    if ti.data_baud:
        return [Wiring(data, ti.data_baud), Wiring(command, ti.data_baud)]
    return [
        Wiring(data, _DATA_BAUD),
        Wiring(command, _XWRL_DATA_BAUD),
        Wiring(data, _XWRL_DATA_BAUD),
        Wiring(command, ti.command_baud),
    ]
