"""Kill `milliflow record` at random moments, and see what each recording lacks.

    python -m benchmarks.kill_recorder [KILLS]

The source is a simulated TI board at 20 Hz on a pseudo-terminal. Every other recording rotates
about once a second, so that kills also land on rotations.
"""

import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

import milliflow
from tests.edge.sensors import peers


def kill_once(folder: Path, delay_s: float, rotate: bool) -> float:
    """How long before the kill the first frame that is missing was sent."""
    path = folder / "o.mcap"
    with peers.Board(folder, configured=True) as board:
        flags = ["--set", "recording.rotate_s=1"] if rotate else []
        process = peers.milliflow("record", board.source, path, *flags)
        while process.poll() is None and not path.exists():
            time.sleep(0.005)
        time.sleep(delay_s)
        killed_s = time.monotonic()
        process.kill()
        _, log = process.communicate()
        assert process.returncode == -signal.SIGKILL, log
        time.sleep(0.1)
    in_rosbags = in_mcap = 0
    for part in folder.glob("*.mcap"):
        with AnyReader([part]) as bag, part.open("rb") as file:
            in_rosbags += sum(link.topic == "/milliflow/points" for link, *_ in bag.messages())
            in_mcap += len(list(make_reader(file).iter_messages("/milliflow/points")))
    numbers = [frame.number for frame in milliflow.read(path)]
    assert numbers, "not even the first frame was kept"
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert len(numbers) == in_rosbags == in_mcap
    return max(killed_s - board.sent[numbers[-1] + 1], 0)


def main() -> None:
    rng, lost_s = random.Random(0), []
    for count in range(int(sys.argv[1]) if len(sys.argv) > 1 else 50):
        with tempfile.TemporaryDirectory() as folder:
            lost_s.append(kill_once(Path(folder), rng.uniform(0.1, 3), rotate=count % 2 == 1))
    lost_s.sort()
    print(
        f"{len(lost_s)} recordings opened in milliflow, mcap and rosbags. They lack their last "
        f"{lost_s[len(lost_s) // 2]:.2f} s at the median, and {lost_s[-1]:.2f} s at most"
    )


if __name__ == "__main__":
    main()
