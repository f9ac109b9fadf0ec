"""Checking the clouds of a fit against its limits, and ordering their files."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow_training.lidar.clouds import as_xyz

MAX_CLOUDS = 100
MAX_POINTS = 2_000_000
MAX_POSITIONS = 30_000_000
MAX_EXTENT_M = 2000.0

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


def check_count(count: int) -> None:
    if not 2 <= count <= MAX_CLOUDS:
        raise InputError(f"a fit takes from 2 to {MAX_CLOUDS} clouds, not {count}")


def in_order(paths: Sequence[Path]) -> list[Path]:
    """As given, unless they are numbered without padding, which a shell lists as 1, 10, 2."""
    names = [str(path) for path in paths]
    series = len({_NUMBER.sub("", name) for name in names}) == 1 and len(set(names)) == len(names)
    if not series or len({len(name) for name in names}) == 1:
        return list(paths)
    ordered = sorted(paths, key=lambda path: [*map(Decimal, _NUMBER.findall(str(path)))])
    return list(paths) if list(paths) == ordered[::-1] else ordered


def checked(clouds: Sequence[Any], names: Sequence[str] | None = None) -> list[Floats]:
    """Each cloud as (points, 3) float64, with its rows of NaN still in it."""
    check_count(len(clouds))
    names = names or [f"cloud {number}" for number in range(1, len(clouds) + 1)]
    arrays, corners = [], []
    for cloud, name in zip(clouds, names, strict=True):
        try:
            points = as_xyz(cloud)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from error
        if len(points) > MAX_POINTS:
            raise InputError(
                f"{name} has {len(points):,} points, and the limit is {MAX_POINTS:,}. Thin it"
            )
        finite = points[np.isfinite(points).all(1)]
        if not len(finite):
            raise InputError(f"{name} has no finite point, and a cloud needs at least 1")
        corners += [finite.min(0), finite.max(0)]
        _check_extent(corners[-2:], f"{name} spans", "Give it in metres, without stray points")
        arrays.append(points)
    _check_extent(corners, "together the clouds span", "Give them in the same coordinates")
    if len(arrays) * len(arrays[0]) > MAX_POSITIONS:
        raise InputError(
            f"{len(arrays[0]):,} points through {len(arrays)} clouds is over the limit of "
            f"{MAX_POSITIONS:,} positions. Thin {names[0]}, or give fewer clouds"
        )
    return arrays


def _check_extent(corners: list[Floats], subject: str, remedy: str) -> None:
    extent = np.ptp(corners, axis=0)
    if extent.max() > MAX_EXTENT_M:
        raise InputError(
            f"{subject} {extent.max():.6g} m in {'xyz'[extent.argmax()]}, and the limit is "
            f"{MAX_EXTENT_M:g} m. {remedy}"
        )
