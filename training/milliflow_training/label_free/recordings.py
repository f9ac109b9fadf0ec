"""From radar recordings to a dataset of pseudo labels."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np

from milliflow.commands.running import conclude
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.inference.features import MAX_STEP_S
from milliflow.preprocess.front_end import FrontEnd
from milliflow.preprocess.points import dataset_frame
from milliflow.preprocess.sweeps import to_frames
from milliflow.streams import Feed
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import About, Dataset, write_dataset
from milliflow_training.label_free.pseudo_labels import ORIGIN, pseudo_labelled

logger = logging.getLogger(__name__)

MIN_FRAMES, MAX_FRAMES = 10, 6000
"""In a sequence. A longer stretch of a recording becomes several."""

_CREDIT = "Your own recordings, model-labelled from the radar's points alone"
_CAUTION = (
    "These labels are weak: on real radar data (MARS) they are barely better than zero flow, worse "
    "than it on still points, and well behind the ti model. Fine-tuning on them may make a model "
    "worse. See docs/fit-flow.md"
)
_FIRST_GUESS_S = 0.1


def label_recordings(
    paths: list[Path], out: Path, config: Config, sensor: str | None = None, *, force: bool = False
) -> Dataset:
    """`sensor` is the kind of radar, for files that do not say."""
    if len({path.resolve(strict=True) for path in paths}) < len(paths):
        raise InputError("the same recording is named twice")
    kinds: list[str] = []

    def sequences() -> Iterator[Sequence]:
        for index, path in enumerate(paths):
            with closing(Feed(path, config)) as feed:
                for sequence in _labelled(feed, path, index):
                    kinds.append(feed.source.sensor or sensor or "ti")
                    if kinds[-1] != kinds[0]:
                        raise InputError(f"{path} and {paths[0]} are of different kinds of radar")
                    yield sequence
            conclude(feed)

    rest = sequences()
    first = next(rest)
    about = About(name=out.resolve().name, sensor=kinds[0], simulated=False, credit=_CREDIT)
    dataset = write_dataset(out, about, chain([first], rest), force=force)
    logger.warning(_CAUTION)
    return dataset


def _labelled(feed: Feed, path: Path, index: int) -> Iterator[Sequence]:
    stem, count, kept = re.sub(r"[^A-Za-z0-9]+", "_", path.stem)[:60], 0, 0
    for frames, period_s in _stretches(feed, path):
        if len(frames) < MIN_FRAMES:
            continue
        name = f"{index:03d}-{stem}-{count:03d}"
        info = SequenceInfo(
            name=name, subject=None, activity=None, period_s=round(period_s, 5), labels=ORIGIN
        )
        sequence = pseudo_labelled(Sequence.labelled(info, frames, None), progress=True)
        if sequence.valid.any():
            count, kept = count + 1, kept + len(sequence)
            yield sequence
    if not count:
        raise InputError(
            f"{path} has no run of {MIN_FRAMES} frames with points to label. "
            "Record someone moving, for longer"
        )
    logger.info("%s: kept %d of %d frames", path, kept, feed.frames)


def _stretches(feed: Feed, path: Path) -> Iterator[tuple[list[Frame], float]]:
    """Frames between restarts and long gaps, and their period.

    They are levelled by the mount and cut to the region, with the radar still at the origin.
    """
    config = feed.config
    front_end, number = FrontEnd(config, _FIRST_GUESS_S, MAX_STEP_S), 0
    frames: list[Frame] = []
    periods_s: list[float] = []
    for frame in to_frames(feed, config):
        if not isinstance(frame, Frame):
            continue
        timing, cloud, _ = front_end.prepare(frame)
        if timing.assumed:
            raise InputError(f"{path} has no usable time. Give its frame rate with --rate")
        if frames and (timing.restart or len(frames) == MAX_FRAMES):
            yield frames, float(np.median(periods_s))
            frames, periods_s = [], []
        number += timing.advance
        frames.append(dataset_frame(cloud, config.mount, timing.time_s, number))
        periods_s.append(timing.period_s or _FIRST_GUESS_S)
    if frames:
        yield frames, float(np.median(periods_s))
