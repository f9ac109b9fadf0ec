"""Checks of what a running service has found out about its room."""

import math
from collections.abc import Iterator

from milliflow.results import BLIND_REGION
from milliflow.setup.finding import Finding
from milliflow_deploy.places import Places
from milliflow_deploy.service.status import Status


def check_room(status: Status, where: Places) -> Iterator[tuple[str, Finding]]:
    setup = f"Stop the service, and run `milliflow setup {status.source} --out {where.config}`"
    yield "mount", _check_mount(status, setup)
    yield "region", _check_region(status, setup)
    yield "falls", _check_falls(status)
    yield "incidents", _check_incidents(status, where)


def _check_mount(status: Status, setup: str) -> Finding:
    floor = status.floor
    if floor is None:
        return Finding("skip", "nobody has walked about for long enough to check it")
    if floor.mismatch:
        return Finding("fail", floor.mismatch.partition(". ")[0], setup)
    return Finding(
        "ok",
        f"people who walk show a height of about {floor.height_m:.1f} m, and a downward tilt of "
        f"{round(math.degrees(floor.tilt_rad))} degrees",
    )


def _check_region(status: Status, setup: str) -> Finding:
    points, outside = status.counts.get("points", 0), status.counts.get("outside_points", 0)
    if not points:
        return Finding("skip", "the radar has given no points yet")
    detail = f"it has dropped {outside:,} of {points:,} points"
    if status.blind == BLIND_REGION:  # The counts cannot tell, since they include antenna leakage.
        return Finding("fail", detail, f"Correct [region] or the .cfg's boundaryBox. {setup}")
    return Finding("ok", detail)


def _check_falls(status: Status) -> Finding:
    if status.blind:
        remedy = "An open incident stays open, but no new fall is raised until that is mended"
        return Finding("warn", f"cannot be seen: {status.blind}", remedy)
    if status.state in ("starting", "fault"):
        return Finding("warn", "cannot be seen: there are no frames", "See the sensor check")
    return Finding("ok", "can be seen")


def _check_incidents(status: Status, where: Places) -> Finding:
    if status.incidents is None:
        return Finding("ok", "none is open")
    return Finding(
        "warn",
        f"an incident is open: {status.incidents}",
        "Go and look. If all is well, press Clear fall in Home Assistant, or run "
        f"`sudo systemctl kill --kill-whom=main --signal=USR1 {where.unit}`",
    )
