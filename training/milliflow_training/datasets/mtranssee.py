"""mTransSee: five arm gestures of standing people (github.com/mmTransGes/mTransSee_Dataset)."""

from collections.abc import Iterator
from pathlib import Path

from milliflow_training.datasets.downloads import shipped_only
from milliflow_training.datasets.gesture_sets import Recording, named_files, read_recordings
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import About

ABOUT = About(
    name="gestures",
    sensor="ti",
    simulated=False,
    credit="mTransSee, github.com/mmTransGes/mTransSee_Dataset, MIT licence",
)

# The shipped models learnt from this part, without reflectors. The volunteers are p1 to p24.
VOLUNTEERS = (
    *(1, 2, 3, 5, 6, 7, 9, 10, 11, 13, 14, 15, 17, 18, 19),
    *(81, 82, 83, 85, 86, 87, 89, 90, 91),
)
DISTANCES_M = (1.2, 2.4, 3.6)
FRAMES = 400

_NAME = r"(?P<volunteer>\d+)_(?:(?P<reflector>[a-z]+)_)?(?P<distance>\d+(?:\.\d+)?)m_(?P<act>\w+)"


def read_dataset(root: Path, *, everything: bool = False) -> Iterator[Sequence]:
    """Read files such as `10_1.2m_CR.csv` and `2_table_2.7m_PL.csv` under `root`."""
    remedy = "Give the folder of a clone of github.com/mmTransGes/mTransSee_Dataset"
    recordings = [
        Recording(
            path,
            int(name["volunteer"]),
            name["act"],
            float(name["distance"]),
            name["reflector"] and f"reflector: {name['reflector']}",
        )
        for path, name in named_files(root, _NAME, remedy)
    ]
    if everything:
        return read_recordings(root, recordings, VOLUNTEERS)
    return read_recordings(root, shipped_only(root, recordings, _is_shipped), VOLUNTEERS, FRAMES)


def _is_shipped(item: Recording) -> bool:
    return item.volunteer in VOLUNTEERS and item.distance_m in DISTANCES_M and item.note is None
