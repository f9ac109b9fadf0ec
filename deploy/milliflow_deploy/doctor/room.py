"""Checks of what a running service has found out about its room."""

import shlex
from collections.abc import Iterator

from milliflow.results import BLIND_REGION
from milliflow.setup.finding import Finding
from milliflow.setup.tilt import check_aim, describe_tilt
from milliflow_deploy.places import Places
from milliflow_deploy.service.status import Status


def check_room(status: Status, where: Places) -> Iterator[tuple[str, Finding]]:
    words = ["milliflow", "setup", status.source, "--height", "METRES", "--out", str(where.config)]
    setup = f"Stop the service, measure the radar's height, and run `{shlex.join(words)}`"
    yield "mount", _check_mount(status, setup)
    yield "region", _check_region(status, setup)
    yield "falls", _check_falls(status)
    yield "incidents", _check_incidents(status, where)


def _check_mount(status: Status, setup: str) -> Finding:
    floor = status.floor
    for tilt_rad, origin in (
        (status.untracked_tilt_rad, "the moving points show"),
        (floor.tilt_rad if floor else None, "people who walk show"),
    ):
        if tilt_rad is not None and (aim := check_aim(tilt_rad)):
            return Finding("fail", f"{aim.detail}, as {origin}", f"{aim.remedy}. {setup}")
    if floor is None:
        return Finding("skip", "nobody has walked about for long enough to check it")
    if floor.mismatch:
        return Finding("fail", floor.mismatch.partition(". ")[0], setup)
    return Finding(
        "ok",
        f"people who walk show a height of about {floor.height_m:.1f} m, and a tilt of "
        f"{describe_tilt(floor.tilt_rad)}",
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
