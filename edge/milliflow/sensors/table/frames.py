"""Frames from rows: units, angles, times, and a check of the first frames."""

import itertools
import logging
import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.ros_axes import to_our_axes
from milliflow.sensors.table import sanity
from milliflow.sensors.table.cells import is_clock_text, parse_time
from milliflow.sensors.table.clock import Clock, find_clock, unix_scale
from milliflow.sensors.table.columns import Column, Columns
from milliflow.sensors.table.damage import mend_numbers, mend_times
from milliflow.sensors.table.frame_key import choose_key
from milliflow.sensors.table.grouping import FrameKey, Group, group_rows
from milliflow.sensors.table.rows import Rows, is_padding, take

logger = logging.getLogger(__name__)

# How much of a file is surveyed before its first frame is given.
_SURVEY_POINTS, _MOST_POINTS = 12_000, 500_000
_FEWEST_FRAMES, _MOST_FRAMES = 30, 3_000
_TIMED_FRAMES = 600


def read_table(
    blocks: Iterator[Rows], columns: Columns, origin: object, mount: Mount, decimal: str = "."
) -> Generator[Frame, None, None]:
    """Stream a table's frames in our axes and units. `origin` names it in messages."""
    blocks = (rows for rows in blocks if len(rows.values))
    if columns.sensor:
        blocks = sanity.of_one_sensor(blocks, columns.sensor)
    head = take(blocks, lambda rows: len(rows.values), _SURVEY_POINTS)
    if not head:
        raise InputError(f"{origin} has no rows")
    key = choose_key(head, columns, decimal, origin)
    times = columns.times + ([key.column] if key.kind == "name" else [])
    convert = _converter(columns, np.concatenate([rows.values for rows in head]), origin)
    groups = group_rows(itertools.chain(head, blocks), key, times, convert)

    survey = take(itertools.islice(groups, _FEWEST_FRAMES), lambda g: len(g.cloud), _MOST_POINTS)
    left = _SURVEY_POINTS - sum(len(group.cloud) for group in survey)
    survey += take(itertools.islice(groups, _MOST_FRAMES), lambda g: len(g.cloud), left)
    if not survey:
        raise InputError(f"{origin} has no rows")
    clouds = [group.cloud for group in survey]
    labels = [g.stamps[0] if key.kind == "time" else str(g.number or 0) for g in survey]
    sanity.check_order(labels, origin)
    sanity.check_not_tracks(clouds, columns, origin)
    sanity.check_coordinates(clouds, columns, mount, origin)
    doppler, intensity = columns.values[3:]
    if not sanity.doppler_is_usable(clouds, columns, origin):
        doppler = None
    which, clock = _choose_clock(survey[:_TIMED_FRAMES], key, times, origin)
    groups = itertools.chain(survey, groups)
    if key.kind == "number":
        groups = mend_numbers(groups, origin)
    frames: Iterator[Frame] = (
        Frame(
            None if clock is None else clock.seconds(stamps[which], number),
            cloud[:, :3],
            None if intensity is None else cloud[:, 4],
            None if doppler is None else cloud[:, 3],
            number,
        )
        for number, stamps, cloud in groups
    )
    if clock is not None:
        frames = mend_times(frames, origin)
    yield from to_our_axes(frames, origin) if columns.ros and not mount.turns_axes else frames


def _converter(columns: Columns, head: Floats, origin: object) -> Callable[[Floats], Floats]:
    """From a file's values, (rows, 5), to x, y, z, Doppler and intensity in SI units."""
    scales = np.array([(column and column.scale) or 1.0 for column in columns.values])
    if columns.spherical:
        angles = [i for i in (1, 2) if (column := columns.values[i]) and column.scale is None]
        scales[angles] = sanity.radians_per_unit(head[~is_padding(head)][:, angles], origin)

    def convert(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            cloud = values * scales
            if columns.spherical:
                range_m, azimuth = cloud[:, 0], cloud[:, 1]
                elevation = cloud[:, 2] if columns.values[2] else np.zeros(len(cloud))
                across = range_m * np.cos(elevation) * np.sin(azimuth)
                ahead = range_m * np.cos(elevation) * np.cos(azimuth)
                # ROS measures azimuth from x towards y, and radar makers from y towards x.
                axes = (ahead, across) if columns.ros else (across, ahead)
                cloud[:, :3] = np.column_stack([*axes, range_m * np.sin(elevation)])
            return np.asarray(cloud, np.float32)

    return convert


def _choose_clock(
    survey: list[Group], key: FrameKey, times: list[Column], origin: object
) -> tuple[int, Clock | None]:
    """The best of the time columns, by its place in `times`: a fine one before a rounded one."""
    numbers = np.array([group.number for group in survey], float) if key.kind == "number" else None
    best: tuple[int, Clock | None] = (0, None)
    for which, column in enumerate(times):
        texts = [group.stamps[which] for group in survey]
        # A frame id such as 091520123 skips from 59 s to 100 s, so only two forms are believed.
        if column.role == "frame" and not (
            is_clock_text(texts[0]) or unix_scale(parse_time(texts[0]))
        ):
            continue
        clock = find_clock(texts, numbers, column.scale, key.decimal)
        if clock and (best[1] is None or (best[1].period_s and not clock.period_s)):
            best = (which, clock)
    which, clock = best
    if key.kind == "time":
        steps = np.diff([parse_time(group.stamps[which], key.decimal) for group in survey])
        # Times that tick once a second lump many frames together.
        if clock is None or (len(steps) and math.isclose(np.median(steps) * clock.scale, 1)):
            raise InputError(
                f"{origin} has no frame column, and its times do not tell its frames apart. "
                "Add a column of frame numbers"
            )
    last = survey[-1].stamps[0] if times and times[0].role == "time" else ""
    if clock is None and len({tuple(group.stamps) for group in survey}) > 2 and last:
        name = times[0].name
        logger.warning("%s: going on without times: %.40r under %r is not one", origin, last, name)
    return best
