import numpy as np
import pytest

from tests.edge.sensors import packets


@pytest.fixture
def capture(tmp_path):
    """A TI capture of 40 frames, some empty, with a gap in their numbers and no `.cfg`."""
    numbers = [*range(5, 25), *range(27, 47)]
    rows = [packets.person(number) if number % 9 else np.empty(0) for number in numbers]
    path = tmp_path / "capture" / "walk.dat"
    path.parent.mkdir()
    path.write_bytes(b"".join(map(packets.out_of_box, numbers, rows)))
    return path
