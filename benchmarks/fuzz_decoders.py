"""Fuzz a decoder with atheris (`pip install atheris`).

    python -m benchmarks.fuzz_decoders uart|evk|bridge|recording|files [SECONDS [LIBFUZZER_FLAG...]]

An input fails if it raises anything but the decoder's own refusal, warns, takes over 5 s, or
makes the process pass 1 GB. libFuzzer saves such an input in the current folder.
"""

import functools
import io
import logging
import math
import struct
import sys
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import atheris
import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer

with atheris.instrument_imports(include=["milliflow.sensors", "milliflow.recording"]):
    from milliflow.config import Config
    from milliflow.config.sensor import EvkSettings
    from milliflow.errors import InputError
    from milliflow.frames import Fault, Frame, Reading, Sweep
    from milliflow.radar import vtrig
    from milliflow.recording import headers
    from milliflow.recording.backlog import Backlog
    from milliflow.recording.writer import McapFile, Run
    from milliflow.sensors import point_arrays, ros_text, sweep_file, ti_replay  # noqa: F401
    from milliflow.sensors.bridge import protocol
    from milliflow.sensors.csv import reader  # noqa: F401
    from milliflow.sensors.recorded import open_recording
    from milliflow.sensors.registry import open_source
    from milliflow.sensors.source import Source
    from milliflow.sensors.ti.decoder import Decoder
    from milliflow.sensors.ti.packets import MAX_PACKET_BYTES
    from milliflow.sensors.vayyar import evk_messages

from tests.edge.sensors import forms, packets

_CONFIGS = [Config(sensor={"columns": names}) for names in (None, *forms.COLUMNS.values())]
_NEXT_FILE = b"<next file>"


def chunks(data: bytes) -> list[bytes]:
    """The input's last byte chooses how it is split."""
    size = 16 + 4 * data[-1] if data else 1
    return [data[start : start + size] for start in range(0, len(data), size)]


@atheris.instrument_func
def uart(data: bytes) -> None:
    seen = []
    for pieces in ([data], chunks(data)):
        decoder, frames = Decoder(0.1), []
        try:
            for piece in pieces:
                frames += decoder.feed(piece)
                assert decoder.held_bytes < MAX_PACKET_BYTES + 8
            frames += decoder.feed(b"", last=True)
        except InputError:
            return
        assert all(np.isfinite(frame.xyz).all() for frame in frames)
        seen.append(([(frame.number, frame.xyz.tobytes()) for frame in frames], decoder.losses))
    assert seen[0] == seen[1], "the frames depend on how the bytes are split"


@atheris.instrument_func
def evk(data: bytes) -> None:
    try:
        frame = evk_messages.to_frame(evk_messages.decode(data), EvkSettings())
    except evk_messages.GarbageError:
        return
    assert frame is None or frame.xyz.size <= len(data)


@atheris.instrument_func
def bridge(data: bytes) -> None:
    decoder = protocol.Decoder()
    try:
        items = [item for piece in chunks(data) for item in decoder.feed(piece)]
    except headers.MessageError:
        return
    assert sum(item.iq.nbytes for item in items if isinstance(item, Sweep)) <= len(data)


@functools.cache
def scratch_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="milliflow-fuzz-"))


@atheris.instrument_func
def files(data: bytes) -> None:
    """Any file reader. The first byte chooses --columns, and the rest is a file or several."""
    folder = scratch_folder()
    parts = data[1:].split(_NEXT_FILE, 3)
    paths = [folder / str(number) for number in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        path.write_bytes(part)
    config = _CONFIGS[data[0] % len(_CONFIGS) if data else 0]
    try:
        for reading in open_source(folder if len(paths) > 1 else paths[0], config).readings:
            assert reading.time_s is None or math.isfinite(reading.time_s)
    except InputError:
        pass
    finally:
        for path in paths:
            path.unlink()


def file_seeds() -> list[bytes]:
    seeds = []
    for form in forms.FORMS:
        with tempfile.TemporaryDirectory() as folder:
            form(Path(folder), forms.scene(0, frames=4, points=(2, 4)))
            parts = [path.read_bytes() for path in sorted(Path(folder).iterdir())[:3]]
        choice = [*forms.COLUMNS].index(form) + 1 if form in forms.COLUMNS else 0
        seeds.append(bytes([choice]) + _NEXT_FILE.join(parts))
    spreadsheet = b"\0Title\nframe;time;x;y;z;snr\n;;mm;mm;mm;\n# note\n"
    rows = b"1;5.3.24 1:00:00,1 PM;1,5;2.000;3;4\n2;5 Mar 2024 13:00:00 +0900;;;;\n"
    return [*seeds, spreadsheet + rows]


@atheris.instrument_func
def recording(data: bytes) -> None:
    path = scratch_folder() / "recording.mcap"
    path.write_bytes(data)
    try:
        if source := open_recording(path, Config()):
            source.skip_dropped = True
            assert len(list(source.readings)) <= len(data)
    except InputError:
        return


def uart_seeds() -> list[bytes]:
    compressed = packets.compressed([(1, 2, 3, 4000, 5)] * 3)
    fixed = struct.pack("<2H", 1, 9) + struct.pack("<HhH3h", 5, -2, 300, 100, 900, 10)
    singles = [
        packets.out_of_box(1, packets.person(1)[:3]),
        packets.out_of_box(2, []),
        packets.packet(3, 3, [(1020, compressed), (1021, bytes(4))]),
        packets.packet(4, 1, [(1000, struct.pack("<4f", 2, 0.1, 0.2, 1))]),
        packets.packet(5, 1, [(1, fixed)], version=0x02010004, platform=0xA1443),
        packets.checksummed(6, [(6, compressed)]),
        packets.low_power(7, [(100, 2000, -50, 20, 80, 40)] * 2),
        packets.legacy(8, [[2, 0.1, 0.2, 1, 10]] * 4),
    ]
    return [*singles, b"".join(singles)]


def evk_seeds() -> list[bytes]:
    rows = packets.person(1)[:5]
    return [
        packets.evk_reply(RawPoints=rows[:, :4]),
        packets.evk_reply(
            points_Locs=rows[:, :3].astype("f4"),
            points_absValues=rows[:, 4],
            points_pointsCount=np.int32(4),
        ),
    ]


def sample_readings() -> list[Reading]:
    rows = packets.person(1)[:3]
    layout = vtrig.layout([62e9, 62.1e9], [1, 2], [21, 22])
    sweep = Sweep(1.5, np.ones((2, 2, 2), np.complex64), layout, 3)
    return [Frame(1.5, rows[:, :3], rows[:, 4], rows[:, 3], 7, 0.5), sweep, Fault(2.0, "gone")]


def bridge_seeds() -> list[bytes]:
    readings = sample_readings()
    encoder = protocol.Encoder(Source("ti", (reading for reading in readings), {"period_s": 0.1}))
    singles = [encoder.encode(reading) for reading in readings]
    return [
        *singles,
        b"".join(singles) + encoder.encode(readings[1]) + protocol.IDLE + protocol.END,
    ]


def recording_seeds() -> list[bytes]:
    """As written, and without chunks, whose checksums would reject nearly every mutation."""
    source = Source("ti", (reading for reading in ()), unbroken=True)
    chunked, plain = io.BytesIO(), io.BytesIO()
    file = McapFile(chunked, Run(SimpleNamespace(source=source, config=Config(), live=True)), "")
    for waiting, reading in enumerate(2 * sample_readings()):
        file.write_reading(reading, Backlog(waiting=waiting % 3, dropped=waiting % 2))
    file.finish()
    chunked.seek(0)
    reader, writer = make_reader(chunked), Writer(plain, use_chunking=False)
    writer.start("ros2")
    for metadata in reader.iter_metadata():
        writer.add_metadata(metadata.name, metadata.metadata)
    for channel in reader.get_summary().channels.values():
        writer.register_channel(channel.topic, "cdr", 0)
    for _, channel, message in reader.iter_messages():
        writer.add_message(channel.id, 0, message.data, 0)
    writer.finish()
    return [chunked.getvalue(), plain.getvalue()]


def main() -> None:
    targets = {
        "uart": (uart, uart_seeds),
        "evk": (evk, evk_seeds),
        "bridge": (bridge, bridge_seeds),
        "recording": (recording, recording_seeds),
        "files": (files, file_seeds),
    }
    target, seeds = targets[sys.argv[1]]
    seconds = int(sys.argv[2]) if len(sys.argv) > 2 else 600
    logging.disable()
    warnings.simplefilter("error")
    corpus = Path(tempfile.mkdtemp(prefix="milliflow-corpus-"))
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=5", "-rss_limit_mb=1000", "-max_len=8192"]
    flags = ["-seed=1", "-print_final_stats=1", *limits, *sys.argv[3:]]
    atheris.Setup([sys.argv[0], str(corpus), *flags], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
