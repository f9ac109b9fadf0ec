"""Seconds from a sensor's return to the next result, after each kind of fault.

    python -m benchmarks.fault_recovery [REPEATS]

The sensors are the tests' stand-ins, so a real device's own start-up time is not included. Each
fault lasts 2.5 to 3.5 s beyond its report, by when retries are at their slowest.
"""

import logging
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack

from milliflow.session import Session
from tests.edge.sensors import peers


def recovery_s(peer: peers.Peer, results: Iterator, trouble: str, rng: random.Random) -> float:
    peer.trouble = trouble
    peers.until(results, lambda result: result.state == "fault")
    end_s = time.monotonic() + rng.uniform(2.5, 3.5)
    while time.monotonic() < end_s:
        next(results)
    peer.trouble = None
    returned_s = time.monotonic()
    peers.until(results, lambda result: result.state != "fault")
    elapsed_s = time.monotonic() - returned_s
    peers.take(results, 3)
    return elapsed_s


def main() -> None:
    logging.disable()
    rng, repeats = random.Random(0), int(sys.argv[1]) if len(sys.argv) > 1 else 3
    peer_classes = {"ti": peers.Board, "vayyar": peers.Library, "vayyar-evk": peers.Engine}
    for name, make in (peer_classes | {"tcp (ti behind it)": peers.Board}).items():
        with ExitStack() as stack:
            peer = stack.enter_context(make(stack.enter_context(tempfile.TemporaryDirectory())))
            source = peer.source
            if name not in peer_classes:
                source = stack.enter_context(peers.Bridge(source, *peer.flags())).source
            results = iter(stack.enter_context(Session(source, peer.config(model="ti"))))
            peers.take(results, 10)
            worst = {
                trouble: max(recovery_s(peer, results, trouble, rng) for _ in range(repeats))
                for trouble in peers.TROUBLES
            }
        print(f"{name:20}", *(f"{trouble} {s:.2f} s" for trouble, s in worst.items()), flush=True)


if __name__ == "__main__":
    main()
