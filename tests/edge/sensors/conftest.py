import pytest

import milliflow
from milliflow.config import Config


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """`read(text, **settings)` gives the frames of a CSV."""
    path = tmp_path_factory.mktemp("csv") / "points.csv"

    def frames(text, **settings):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(milliflow.read(path, Config(**settings)))

    return frames
