"""mHomeGes: everyday movement and ten arm gestures (github.com/GestureMan/mHomeGes-dataset)."""

from collections.abc import Iterator
from pathlib import Path

from milliflow_training.datasets.downloads import shipped_only
from milliflow_training.datasets.gesture_sets import Recording, named_files, read_recordings
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import About

ABOUT = About(
    name="daily",
    sensor="ti",
    simulated=False,
    credit="mHomeGes, github.com/GestureMan/mHomeGes-dataset, MIT licence",
)

VOLUNTEERS = (804, 805, 806, 814, 816, 819, 825, 826)
"""p1 to p8, from whose everyday movement the shipped models learnt."""
EVERYDAY = "mixed"
"""The activity of the recordings that the authors call `tiny`."""

_NAME = r"point_(?P<volunteer>\d+)_(?:(?P<distance>\d+(?:\.\d+)?)m_)?(?P<act>\w+)"


def read_dataset(root: Path, *, everything: bool = False) -> Iterator[Sequence]:
    """Read files such as `point_804_tiny.csv` and `point_818_2.55m_clap.csv` under `root`."""
    remedy = "Give the folder of a clone of github.com/GestureMan/mHomeGes-dataset"
    recordings = [
        Recording(
            path,
            int(name["volunteer"]),
            EVERYDAY if name["act"] == "tiny" else name["act"],
            float(name["distance"]) if name["distance"] else None,
        )
        for path, name in named_files(root, _NAME, remedy)
    ]
    if not everything:
        recordings = shipped_only(root, recordings, _is_shipped)
    return read_recordings(root, recordings, VOLUNTEERS)


def _is_shipped(item: Recording) -> bool:
    return item.volunteer in VOLUNTEERS and item.activity == EVERYDAY
