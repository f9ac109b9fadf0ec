"""The checks of an installation, in plain words."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config import Config, Mount
from milliflow.config.room import MIN_SENSOR_HEIGHT_M, Exclusion
from milliflow.room.floor import MISMATCH_M, MISMATCH_RAD, describe
from milliflow.setup.finding import Finding
from milliflow.setup.mount import ESTIMATED_HEIGHT, LEAST_WALKING_S, TILT_ERROR_DEG, Measured
from milliflow.setup.movers import can_find_movers
from milliflow.setup.rate import check_rate
from milliflow.setup.survey import Band, Survey
from milliflow.setup.tilt import UPSIDE_DOWN, check_aim, describe_tilt
from milliflow.setup.walk import Walk

FALL_POINTS = 10
"""On a walker, in a result. With fewer, `benchmarks/mount_heights.py` misses half of the
simulated falls, and more of the real ones."""

_STANDING_SHARE = 0.8
_LEAST_BAND_S = 1.0
_REGION_WARNS, _REGION_FAILS = 0.2, 0.9
"""Shares of the walker's points that are dropped. Some always have a wrong angle."""


@dataclass(frozen=True)
class Installation:
    """All that `setup` has found."""

    walk: Walk
    measured: Measured
    learnt: Mount | None
    refusal: str | None
    """Why no mount was learnt."""
    mount: Mount | None
    """The one to write. None if neither the walk nor the user gave one."""
    survey: Survey
    """Under that mount, or else the given one."""
    config: Config
    """What a run will use from now on, with any region from a `.cfg`."""
    movers: Mapping[str, Exclusion]
    """Those that no exclusion covers yet, each under a free name."""

    def findings(self) -> list[tuple[str, Finding]]:
        return list(self._checks())

    def excluding(self, names: Collection[str]) -> "Installation":
        """With these of the movers among the room's exclusions."""
        room = self.config.room
        exclusions = room.exclusions | {name: self.movers[name] for name in names}
        room = room.model_copy(update={"exclusions": exclusions})
        movers = {name: box for name, box in self.movers.items() if name not in names}
        return replace(self, config=self.config.model_copy(update={"room": room}), movers=movers)

    def may_write_mount(self, *, over_another: bool) -> bool:
        """A failed set-up replaces no mount, and a mount that itself fails is never written."""
        failed = {name for name, finding in self._checks() if finding.verdict == "fail"}
        blocking = failed if over_another else failed & {"height", "tilt"}
        return self.mount is not None and not blocking

    def bands(self) -> list[Band]:
        """Of the walking inside the region, with only the points that the region keeps."""
        steps = [
            step._replace(points=step.points[self._in_region(step.points)])
            for step in self.survey.steps
            if self._in_region(np.array([step.place]))[0]
        ]
        return replace(self.survey, steps=steps).bands()

    def _in_region(self, points: Floats) -> Bools:
        """`points` is (n, 3), or (n, 2) for places on the floor."""
        region, kept = self.config.region, np.ones(len(points), bool)
        for values, span in zip(points.T, (region.x_m, region.y_m, region.z_m), strict=False):
            if span is not None:
                kept &= (values >= span[0]) & (values <= span[1])
        return kept

    def _checks(self) -> Iterator[tuple[str, Finding]]:
        survey = self.survey
        yield "rate", self._check_rate()
        if self.refusal is not None:
            failure = Finding.failure(self.refusal, "Walk again")
            remedy = None if self.mount else failure.remedy
            yield "walk", Finding("warn" if self.mount else "fail", failure.detail, remedy)
        if self.mount is not None:
            yield "height", self._check_height(self.mount)
            yield "tilt", self._check_tilt(self.mount)
            if (finding := self._check_given(self.mount)) is not None:
                yield "given mount", finding
        if survey.steps:
            yield "region", self._check_region()
            counts = (f"{band.points:.0f} at {_span([band])}" for band in self._bands())
            yield "points", Finding("ok", f"on the walker: {', '.join(counts) or 'too few to say'}")
        yield "falls", self._check_falls()
        yield "posture", self._check_posture()
        yield "moving things", self._check_movers()

    def _bands(self) -> list[Band]:
        return [band for band in self.bands() if band.seconds >= _LEAST_BAND_S]

    def _check_rate(self) -> Finding:
        if self.survey.rate_hz is None:
            return Finding("fail", "too few frames to measure it", "Record for longer")
        if self.survey.rate_assumed:
            detail = f"the source has no usable time, so {self.survey.rate_hz:.3g} Hz is assumed"
            return Finding("warn", detail, "Give the true rate with --rate")
        return check_rate(self.survey.rate_hz)

    def _check_height(self, mount: Mount) -> Finding:
        height_m = mount.position_m[2]
        if self.learnt and self.measured.keeps_saved_height(self.learnt):
            suggested = f"The walk suggests {self.learnt.position_m[2]:.1f} m"
            return Finding("ok", f"{height_m:.2f} m, as in the settings. {suggested}")
        if self.measured.height_m is None:
            if height_m < MIN_SENSOR_HEIGHT_M:
                detail = f"the walk puts the radar {height_m:.1f} m up, which is hardly likely"
                return Finding("fail", detail, f"{UPSIDE_DOWN}. Otherwise give --height METRES")
            return Finding("warn", f"about {height_m:.1f} m, from the walk", ESTIMATED_HEIGHT)
        detail = f"{height_m:.2f} m, as measured"
        if self.learnt is None:
            return Finding("ok", detail)
        detail += f". The walk suggests {self.learnt.position_m[2]:.1f} m"
        if abs(self.learnt.position_m[2] - height_m) > MISMATCH_M:
            return Finding("warn", detail, f"Check that --height is in metres. {UPSIDE_DOWN}")
        return Finding("ok", detail)

    def _check_tilt(self, mount: Mount) -> Finding:
        if failure := check_aim(mount.tilt_rad):
            return failure
        is_measured, tilt = self.measured.tilt_rad is not None, describe_tilt(mount.tilt_rad)
        detail = f"{tilt}, as measured" if is_measured else f"about {tilt}"
        if not is_measured:
            return Finding(
                "ok",
                f"{detail}, from the walk. On real radars that has been up to {TILT_ERROR_DEG} "
                "degrees too steep, so give --tilt DEGREES if you know better",
            )
        if self.learnt and abs(self.learnt.tilt_rad - mount.tilt_rad) > MISMATCH_RAD:
            detail += f". The walk suggests {describe_tilt(self.learnt.tilt_rad)}"
            return Finding(
                "warn", detail, "Check --tilt. A radar that looks down has a positive one"
            )
        return Finding("ok", detail)

    def _check_given(self, mount: Mount) -> Finding | None:
        given = self.walk.config.mount
        has_height = given.position_m[2] >= MIN_SENSOR_HEIGHT_M
        if not (has_height or given.tilt_rad):
            return None
        off_m, off_rad = given.position_m[2] - mount.position_m[2], given.tilt_rad - mount.tilt_rad
        errors = [f"{abs(off_m):.2f} m {'higher' if off_m > 0 else 'lower'}"] * has_height
        errors.append(
            f"{abs(math.degrees(off_rad)):.0f} degrees {'steeper' if off_rad > 0 else 'flatter'}"
        )
        origin = "the .cfg" if given.provisional else "the settings"
        detail = f"{origin} said {describe(given)}: {' and '.join(errors)} than the new mount"
        if abs(off_rad) <= MISMATCH_RAD and not (has_height and abs(off_m) > MISMATCH_M):
            return Finding("ok", detail)
        remedy = "The new mount takes its place, unless a check fails"
        if self.config.room.zones or self.config.room.exclusions:
            remedy += ". Check the zones and exclusions, which were drawn under the old one"
        return Finding("warn", detail, remedy)

    def _check_region(self) -> Finding:
        points, region = np.concatenate([s.points for s in self.survey.steps]), self.config.region
        spans = {name: getattr(region, name) for name in ("x_m", "y_m", "z_m")}
        limits = [f"{name} = [{span[0]:g}, {span[1]:g}]" for name, span in spans.items() if span]
        if not limits:
            return Finding("ok", "none is set, so the whole view counts")
        dropped = 1 - self._in_region(points).sum() / max(len(points), 1)
        detail = f"it drops {dropped:.0%} of the walker's points, with {', '.join(limits)}"
        if dropped < _REGION_WARNS:
            return Finding("ok", detail)
        remedy = "Unless that is meant, widen it under [region], which overrides a .cfg's box"
        return Finding("fail" if dropped > _REGION_FAILS else "warn", detail, remedy)

    def _check_falls(self) -> Finding:
        if self.survey.blind:
            remedy = "Presence and count still work"
            return Finding("fail", f"cannot be seen: {self.survey.blind}", remedy)
        return self._check_reach(
            lambda band: band.points >= FALL_POINTS,
            f"a walker gives fewer than {FALL_POINTS} points",
        )

    def _check_posture(self) -> Finding:
        if self.survey.blind:
            return Finding("skip", "cannot be relied on either")
        return self._check_reach(
            lambda band: band.standing >= _STANDING_SHARE,
            "the walker was often not seen as standing",
        )

    def _check_reach(self, is_good: Callable[[Band], bool], otherwise: str) -> Finding:
        bands = self._bands()
        if self.survey.steps and self._check_region().verdict == "fail":
            return Finding("fail", "cannot be seen: the region drops the walker", "Widen it")
        places = np.reshape([step.place for step in self.survey.steps], (-1, 2))
        inside = " inside the region" * (not self._in_region(places).all())
        if not bands:
            return Finding("skip", f"not known, since nobody was seen walking{inside}")
        good, poor = (
            [band for band in bands if is_good(band) == wanted] for wanted in (True, False)
        )
        remedy = "Hang the radar nearer to those places, or aim it at them"
        if not good:
            return Finding("fail", f"may be missed everywhere: {otherwise}", remedy)
        detail = f"can be seen at {_span(good)}{inside}"
        if poor:
            return Finding("warn", f"{detail}. At {_span(poor)}, {otherwise}", remedy)
        return Finding(
            "ok", detail if inside else f"{detail}. Nobody was seen walking farther away"
        )

    def _check_movers(self) -> Finding:
        if not can_find_movers(self.walk):
            return Finding("skip", "with no Doppler, they cannot be told from furniture")
        if self.survey.walked_s < LEAST_WALKING_S and not self.movers:
            return Finding("skip", "finding them needs a longer walk")
        if not self.movers:
            outside = " outside the exclusions" * bool(self.config.room.exclusions)
            return Finding("ok", f"nothing else kept moving{outside}")
        places = " and ".join(f"at {where(box)}" for box in self.movers.values())
        return Finding(
            "warn",
            f"something kept moving {places}, while the walker was elsewhere",
            "Exclude it if it is a fan, a curtain or a reflection. Nobody is seen in an exclusion",
        )


def conclusion(findings: list[tuple[str, Finding]]) -> str:
    for verdict, opening in (("fail", "Not ready"), ("warn", "Ready, with warnings")):
        if names := [name for name, finding in findings if finding.verdict == verdict]:
            return f"{opening}. See above: {', '.join(names)}."
    return "Ready."


def where(box: Exclusion) -> str:
    x_m, y_m = box.outline.mean(0)
    return f"x = {x_m:.1f} m, y = {y_m:.1f} m"


def _span(bands: list[Band]) -> str:
    """Neighbouring bands are joined, as in "1 to 4 m and 5 to 6 m"."""
    spans: list[list[int]] = []
    for band in bands:
        if spans and spans[-1][1] == band.near_m:
            spans[-1][1] = band.far_m
        else:
            spans.append([band.near_m, band.far_m])
    return " and ".join(f"{near_m} to {far_m} m" for near_m, far_m in spans)
