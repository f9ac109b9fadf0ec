"""A TI board that sees one person, on a pseudo-terminal. It needs only the standard library.

As a program, it links the port to the path that it is given.
"""

import contextlib
import itertools
import math
import os
import random
import struct
import sys
import threading
import time
import tty
from pathlib import Path


def packet(number, rng, points=30, lap_frames=40, people_x_m=(0,), step_m=0.4):
    """One frame of the out-of-box demo. Each person steps to and fro, once in 4 s.

    Points that jitter in one place would be taken for a fan.
    """
    angle = 2 * math.pi * number / lap_frames
    range_m, speed_mps = 2 + step_m * math.sin(angle), step_m * math.pi / 2 * math.cos(angle)
    rows = [
        (
            x_m + rng.uniform(-0.15, 0.15),
            range_m + rng.uniform(-0.1, 0.1),
            rng.uniform(-0.7, 0.7),
            speed_mps + rng.uniform(-0.3, 0.3),
        )
        for x_m in people_x_m
        for _ in range(points)
    ]
    return cloud_packet(number, rows)


def cloud_packet(number, rows):
    """Each row is x, y, z and Doppler."""
    cloud, points = b"".join(struct.pack("<4f", *row) for row in rows), len(rows)
    body = struct.pack("<2I", 1, len(cloud)) + cloud
    body += bytes(-(40 + len(body)) % 32)
    header = struct.pack("<8I", 0x03050004, 40 + len(body), 0xA1843, number, 0, points, 1, 0)
    return bytes([2, 1, 4, 3, 6, 5, 8, 7]) + header + body


@contextlib.contextmanager
def plugged(link):
    """The board's end of a port that exists for the block."""
    board, port = os.openpty()
    tty.setraw(port)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(os.ttyname(port))
    try:
        yield board
    finally:
        link.unlink()
        os.close(board)
        os.close(port)


def transmit(board, period_s, done, packet=packet):
    rng, start_s = random.Random(0), time.monotonic()
    os.set_blocking(board, False)
    for number in itertools.count(1):
        with contextlib.suppress(BlockingIOError):  # Nobody is reading.
            os.write(board, packet(number, rng))
        if done.wait(start_s + number * period_s - time.monotonic()):
            return


@contextlib.contextmanager
def streaming(link, period_s=0.1, packet=packet):
    done = threading.Event()
    with plugged(link) as board:
        thread = threading.Thread(target=transmit, args=(board, period_s, done, packet))
        thread.start()
        try:
            yield f"ti:{link}"
        finally:
            done.set()
            thread.join()


if __name__ == "__main__":
    import shutil

    with plugged(Path(sys.argv[1])) as board:
        shutil.chown(sys.argv[1], group="dialout")  # As the udev rule does.
        Path(sys.argv[1]).chmod(0o660)
        transmit(board, 0.1, threading.Event())
