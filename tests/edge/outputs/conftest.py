from contextlib import ExitStack, closing

import pytest

from tests.edge.outputs.broker import Mosquitto
from tests.scenes import stream, write_csv


@pytest.fixture
def broker(tmp_path):
    """Not yet started."""
    mosquitto = Mosquitto(tmp_path)
    yield mosquitto
    mosquitto.stop()


@pytest.fixture
def keep(broker):
    """`keep(thing)` closes it after the test, while the broker still runs."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def walk(tmp_path):
    """Three seconds of one person."""
    return write_csv(tmp_path / "walk.csv", stream(range(30), velocity=(0.3, 0, 0)))
