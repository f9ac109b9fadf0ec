"""Whole frames and decoding speed for each real TI capture, in CPU time.

MILLIFLOW_DATA=FOLDER python -m benchmarks.uart_decoding
"""

import os
import time
from pathlib import Path

from milliflow.errors import InputError
from milliflow.sensors.ti.decoder import Decoder

LINK_BYTES_PER_S = 92_160
READ_BYTES = 4096


def decode(data: bytes) -> tuple[int, float]:
    decoder, began_s = Decoder(0.1), time.thread_time()
    starts = range(0, len(data), READ_BYTES)
    frames = sum(len(decoder.feed(data[start : start + READ_BYTES])) for start in starts)
    return frames + len(decoder.feed(b"", last=True)), time.thread_time() - began_s


def main() -> None:
    for folder in sorted((Path(os.environ["MILLIFLOW_DATA"]) / "ti-uart").iterdir()):
        data = b"".join(
            p.read_bytes() for p in sorted(folder.iterdir()) if p.suffix in (".bin", ".dat")
        )
        try:
            runs = sorted(decode(data) for _ in range(21))
        except InputError as error:
            print(f"{folder.name:24} {error}")
            continue
        frames, median_s = runs[len(runs) // 2]
        speed = len(data) / median_s / LINK_BYTES_PER_S
        print(f"{folder.name:24} {frames:4} frames  {speed:5.0f} times the link's speed")


if __name__ == "__main__":
    main()
