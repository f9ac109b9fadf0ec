"""A folder of labelled recordings: `ACTIVITY/FILE` in any format that we read, and `index.csv`."""

import itertools
import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PurePosixPath
from statistics import median

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.inference.features import MAX_STEP_S
from milliflow.preprocess.clock import LONG_GAP_S, FrameClock
from milliflow.preprocess.sweeps import to_frames
from milliflow.sensors.registry import open_source
from milliflow_training.datasets.clip_index import INDEX, IndexRow, read_index
from milliflow_training.datasets.sequence import Sequence, SequenceInfo

logger = logging.getLogger(__name__)

ASSUMED_PERIOD_S = 0.1

# What people and their systems leave beside recordings. Any other file must be a recording.
_COMPANION = re.compile(
    r"[.~].*|__macosx|(readme|license|notes?)(\.txt)?|thumbs\.db"
    r"|.*\.(cfg|toml|ini|md|pdf|png|jpe?g|mp4|mov|avi|bak)",
    re.IGNORECASE,
)


class ClipFolder:
    """The recordings under `root`, each with its row of the index."""

    def __init__(self, root: Path, config: Config) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder. Give one that holds ACTIVITY/FILE")
        self.root, self._config = root, config
        self.rows = _rows_by_path(root)
        if not self.rows:
            raise InputError(
                f"{root} holds no recordings. Put each in a folder named for its activity, "
                f"such as {root / 'walk' / 'monday.csv'}"
            )

    def sensor(self) -> str:
        """The kind of sensor. A format that could hold any, such as CSV, is taken as `ti`."""
        kinds = set()
        for path in self.rows:
            source = open_source(path, self._settings(path))
            source.readings.close()
            kinds.add(source.sensor)
        named = sorted(kind for kind in kinds if kind is not None)
        if len(named) > 1:
            raise InputError(
                f"{self.root} holds recordings of {' and '.join(named)} sensors, and a dataset "
                "is of one kind. Give each kind its own folder"
            )
        return named[0] if named else "ti"

    def sequences(self) -> Iterator[Sequence]:
        """Each recording's points in the sensor's own axes, empty frames included."""
        untimed = []
        for index, (path, row) in enumerate(self.rows.items()):
            source = open_source(path, config := self._settings(path))
            config = source.config or config
            with closing(source.readings) as readings:
                frames = [item for item in to_frames(readings, config) if isinstance(item, Frame)]
            try:
                frames, period_s = _numbered(frames, config.rate_hz)
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
            if period_s is None:
                untimed.append(path)
            file = path.relative_to(self.root)
            stem = re.sub(r"[^A-Za-z0-9]+", "_", file.with_suffix("").as_posix())[:80]
            info = SequenceInfo(
                name=f"{index}-{stem}",
                subject=row.subject,
                activity=row.activity,
                period_s=period_s or ASSUMED_PERIOD_S,
                labels=f"one activity for the whole clip, from its folder or {INDEX}",
                people=row.people,
                mount=None if config.mount == Mount() else config.mount,
                distance_m=row.distance_m,
                file=file.as_posix(),
                note=row.note,
            )
            yield Sequence.labelled(info, frames, None)
        if untimed:
            logger.warning(
                "%d recordings, such as %s, have no usable time and were taken as %g Hz. "
                "Give the true rate with --rate, or in a rate_hz column of %s",
                *(len(untimed), untimed[0], 1 / ASSUMED_PERIOD_S, INDEX),
            )

    def _settings(self, path: Path) -> Config:
        """The user's settings, under the clip's row and a TI `.cfg` of the same name."""
        row, config = self.rows[path], self._config
        mount: dict[str, object] = {}
        if row.height_m is not None:
            mount["position_m"] = (*config.mount.position_m[:2], row.height_m)
        if row.tilt_deg is not None:
            mount["tilt_rad"] = math.radians(row.tilt_deg)
        if mount:
            config = config.model_copy(update={"mount": config.mount.model_copy(update=mount)})
        if row.rate_hz is not None:
            config = config.model_copy(update={"rate_hz": row.rate_hz})
        if (cfg := path.with_suffix(".cfg")).is_file():
            ti = config.sensor.ti.model_copy(update={"cfg": cfg})
            sensor = config.sensor.model_copy(update={"ti": ti})
            config = config.model_copy(update={"sensor": sensor})
        return config


def _numbered(frames: list[Frame], rate_hz: float | None) -> tuple[list[Frame], float | None]:
    """Number frames in periods from the first, as the runtime's clock places them.

    A restart becomes a gap long enough for the runtime to treat it alike. The period is None where
    the recording does not tell it.
    """
    if not frames:
        raise InputError("it holds no frames. Remove it")
    clock = FrameClock(ASSUMED_PERIOD_S, MAX_STEP_S, rate_hz)
    timings = [clock.place(frame.time_s, frame.number) for frame in frames]
    periods = [t.period_s for t in timings if t.period_s is not None and not t.assumed]
    period_s = round(median(periods), 6) if periods else None
    unit_s, numbers = period_s or ASSUMED_PERIOD_S, [0]
    for before, timing in itertools.pairwise(timings):
        pause_s = max(timing.steady_s - before.steady_s, LONG_GAP_S + 2 * unit_s)
        numbers.append(
            numbers[-1] + (round(pause_s / unit_s) if timing.restart else timing.advance)
        )
    return [replace(f, number=n) for f, n in zip(frames, numbers, strict=True)], period_s


def _rows_by_path(root: Path) -> dict[Path, IndexRow]:
    """Every recording in an activity's folder, and any beside them that the index lists."""
    top = _entries(root)
    in_folders = [path for folder in top if folder.is_dir() for path in _entries(folder)]
    index = next((path for path in top if path.name.lower() == INDEX and path.is_file()), None)
    listed = {} if index is None else _match(index, in_folders + [p for p in top if p.is_file()])
    if index is not None and (unlisted := [path for path in in_folders if path not in listed]):
        logger.warning(
            "%s does not list %d recordings, such as %s. Each is taken as one unnamed person",
            *(index, len(unlisted), unlisted[0]),
        )
    activity, subject = _Spellings(path.parent.name for path in in_folders), _Spellings(())
    rows = {}
    for path in sorted({*in_folders, *listed}):
        row = listed.get(path) or IndexRow(file=path.name)
        label = row.activity or (None if path.parent == root else path.parent.name)
        names = {"activity": activity(label), "subject": subject(row.subject)}
        rows[path] = row.model_copy(update=names)
    return rows


class _Spellings:
    """Gives names that differ only in case or spacing the spelling that came first."""

    def __init__(self, known: Iterable[str]) -> None:
        self._first: dict[str, str] = {}
        for name in known:
            self(name)

    def __call__(self, name: str | None) -> str | None:
        if name is None:
            return None
        name = " ".join(unicodedata.normalize("NFC", name).split())
        return self._first.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _COMPANION.fullmatch(path.name))


def _match(index: Path, paths: list[Path]) -> dict[Path, IndexRow]:
    """Find each row's recording by the end of its path, with or without its suffix."""
    by_ending: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in paths:
        for name in {path.name, path.stem}:
            by_ending[_parts(name)].append(path)
            by_ending[_parts(f"{path.absolute().parent.name}/{name}")].append(path)
    matched: dict[Path, IndexRow] = {}
    for line, row in read_index(index).items():
        ending = _parts(row.file)[-2:]
        found = by_ending.get(_parts(f"{row.activity}/{row.file}")) or by_ending.get(ending, [])
        if len(found) > 1:
            found = [path for path in found if path.as_posix().endswith(row.file)] or found
        if len(found) != 1:
            problem = f"could be {' or '.join(map(str, found[:2]))}" if found else "does not exist"
            raise InputError(
                f"{index}, line {line}: {row.file} {problem}. Give it as ACTIVITY/FILE, "
                "or delete the line"
            )
        if matched.setdefault(found[0], row) != row:
            raise InputError(f"{index}, line {line}: {row.file} is listed twice. Delete one line")
    return matched


def _parts(file: str) -> tuple[str, ...]:
    """A path's parts, alike whether it was written on Windows, macOS or Linux."""
    return PurePosixPath(unicodedata.normalize("NFC", file).casefold().replace("\\", "/")).parts
