"""Mending a lone frame number or time that the frames on either side of it contradict."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from milliflow.frames import Frame
from milliflow.sensors.table.grouping import Group
from milliflow.sensors.table.rows import take

logger = logging.getLogger(__name__)

_LONGEST_GAP = 30
_NEAR_S = 1.0
_MOST_UNTIMED = 600


def mend_numbers(groups: Iterator[Group], origin: object) -> Iterator[Group]:
    """A wrong number may be on every row of a frame, or on one row, which then parts its frame."""
    before, middle, warned = next(groups, None), None, False
    for after in groups:
        if before is None or middle is None:
            middle = after
            continue
        first, number, last = before.number or 0, middle.number or 0, after.number or 0
        mended = None if first < number < last else _mended(before, middle, after)
        if mended and not warned:
            warned = True
            logger.warning("%s: frame %d, after %d, seems misnumbered", origin, number, first)
        if mended and len(mended) == 1:
            before, middle = mended[0], None
            continue
        *ready, before, middle = mended or (before, middle, after)
        yield from ready
    yield from filter(None, (before, middle))


def _mended(before: Group, middle: Group, after: Group) -> tuple[Group, ...] | None:
    first, last = before.number or 0, after.number or 0
    points, around = len(middle.cloud), len(before.cloud) + len(after.cloud)
    is_stray_row = points == 0 or (points == 1 and around > 2)
    if is_stray_row and last == first:
        return (_joined(before, middle, after),)
    if is_stray_row and last == first + 1:
        if middle.stamps == after.stamps != before.stamps:
            return before, _joined(after._replace(cloud=middle.cloud), after)
        return _joined(before, middle), after
    if 2 <= last - first <= _LONGEST_GAP:
        return before, middle._replace(number=(first + last) // 2), after
    return None


def _joined(first: Group, *others: Group) -> Group:
    return first._replace(cloud=np.concatenate([group.cloud for group in (first, *others)]))


def mend_times(frames: Iterator[Frame], origin: object) -> Iterator[Frame]:
    """A time that is far from those of its neighbours, which agree, is put halfway between them."""
    frames = _timed_from_the_start(frames)
    before_s, held, warned = None, next(frames, None), False
    if held is None:
        return
    for frame in frames:
        time_s, after_s = held.time_s, frame.time_s
        if before_s is not None and time_s is not None and after_s is not None:
            is_far = time_s == 0 < before_s or not before_s - _NEAR_S <= time_s <= after_s + _NEAR_S
            if is_far and 0 <= after_s - before_s <= _NEAR_S:
                if not warned:
                    logger.warning("%s: the time after %.3f s seems wrong", origin, before_s)
                held, warned = replace(held, time_s=(before_s + after_s) / 2), True
        yield held
        before_s, held = held.time_s, frame
    yield held


def _timed_from_the_start(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Count back to any first frames that have no time, or else time would leap from zero."""
    head = take(itertools.islice(frames, _MOST_UNTIMED), lambda frame: frame.time_s is not None, 2)
    timed = [(place, frame.time_s) for place, frame in enumerate(head) if frame.time_s is not None]
    if len(timed) == 2:
        (first, first_s), (second, second_s) = timed
        period_s = (second_s - first_s) / (second - first)
        for place in range(first):
            head[place] = replace(head[place], time_s=first_s - (first - place) * period_s)
    return itertools.chain(head, frames)
