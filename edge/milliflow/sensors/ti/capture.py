"""A file of raw bytes from a TI board's data port."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.source import Source, timed
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.decoder import Decoder

logger = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 16


def open_capture(path: Path, cfg_path: Path | None, parts: Sequence[Path] = ()) -> Source:
    """A capture holds no times, so they come from the `.cfg` given or found beside it.

    `parts` are the files of a stream that was saved in several, in the folder `path`.
    """
    parts = parts or [path]
    cfg = Cfg.read(cfg_path) if cfg_path else _beside(parts[0])
    decoder = Decoder(cfg.doppler_bin_mps if cfg else None)
    frames = _read(path, parts, decoder)
    if cfg is None:
        return Source("ti", frames, losses=decoder.losses)
    return Source("ti", timed(frames, cfg.period_s, always=True), cfg.as_json(), decoder.losses)


def _beside(path: Path) -> Cfg | None:
    """The `.cfg` of the same name, or else the only one in the folder."""
    nearby = sorted(other for other in path.parent.glob("*.[cC][fF][gG]") if other.is_file())
    found = []
    for other in [other for other in nearby if other.stem == path.stem] or nearby:
        with suppress(InputError):  # Other programs have .cfg files too.
            found.append(Cfg.read(other))
    if len(found) == 1:
        logger.info("Using %s (%.3g Hz)", found[0].path, 1 / found[0].period_s)
        return found[0]
    if found:
        logger.warning("%d .cfg files lie beside %s. Choose one with --cfg", len(found), path)
    return None


def _blocks(parts: Sequence[Path]) -> Iterator[bytes]:
    """The stream's bytes, and then an empty block to mark their end."""
    for part in parts:
        with part.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block
    yield b""


def _read(path: Path, parts: Sequence[Path], decoder: Decoder) -> Generator[Frame, None, None]:
    count = 0
    for block in _blocks(parts):
        try:
            frames = decoder.feed(block, last=not block)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        count += len(frames)
        yield from frames
    if not count and decoder.losses.damaged:
        raise InputError(
            f"{path} has {decoder.losses.damaged} TI packets, but none is whole or in a layout "
            "that we know. Capture the out-of-box or 3D people-tracking demo, in binary mode"
        )
    if not count:
        raise InputError(
            f"{path} holds no TI UART packets. Binary numbers with no header are not read, "
            "whether they are a logger's own points or raw ADC samples from a DCA1000. Save points "
            "as .npy or CSV, or capture the board's data port at 921600 baud"
        )
