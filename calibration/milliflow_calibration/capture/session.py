"""Running a capture: the camera on this thread and the radar on another, on one clock."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from PIL import Image

from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow_calibration.camera.lifting import lift
from milliflow_calibration.camera.novelty import StillDepth, find_reflector
from milliflow_calibration.camera.pose import Pixels, Pose
from milliflow_calibration.camera.realsense import Camera, RgbdFrame
from milliflow_calibration.capture import store
from milliflow_calibration.capture.feedback import Feedback
from milliflow_calibration.capture.radar import RadarThread
from milliflow_calibration.capture.script import Step
from milliflow_calibration.capture.store import Keypoint, Manifest, View, ViewWriter
from milliflow_training.labels import MIN_CONFIDENCE

COMMIT_S = 0.5

Estimator = Callable[[Pixels], list[Pose]]


class Session:
    """`estimator` is None where the script asks for no person."""

    def __init__(
        self,
        radar: RadarThread,
        camera: Camera,
        estimator: Estimator | None,
        manifest: Manifest,
        *,
        keep_images: bool,
    ) -> None:
        self._radar, self._camera, self._estimator = radar, camera, estimator
        self._manifest, self._keep_images = manifest, keep_images
        self._steps = list(manifest.steps)
        self._timed = radar.feed.live or camera.live
        self._counts: Counter[str] = Counter()
        self._still: dict[int, StillDepth] = {}
        self._problem = ""
        self._last: RgbdFrame | None = None
        self.stopped = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopped = True
        self._radar.feed.stop()

    @property
    def counts(self) -> dict[str, int]:
        return {
            "radar_frames": self._radar.frames,
            "radar_dropped": self._radar.dropped,
            "camera_frames": self._counts["frames"],
            "camera_dropped": self._camera.dropped,
            "camera_repeated": self._camera.repeated,
            "camera_unpaired": self._camera.unpaired,
            "nobody": self._counts["nobody"],
            "several_people": self._counts["several"],
        }

    def run(self, folder: Path) -> Manifest:
        """Nothing is written until both sensors have given a frame."""
        images = iter(self._camera)
        first = next(filter(None, images), None)
        if first is None:
            raise InputError("the camera's recording has no colour image with depth")
        self._radar.wait_for_first()
        if self._camera.live:
            first = next(filter(None, images))
        zero_s, finished = time.monotonic(), False
        self._camera.dropped = 0
        with ExitStack() as stack:
            self._save(folder, finished=False)
            stack.callback(lambda: self._save(folder, finished=finished))
            views = stack.enter_context(closing(ViewWriter(folder / store.CAMERA)))
            stack.enter_context(closing(self._radar))
            self._radar.start(folder / store.RADAR, zero_s, first.camera_s, self._steps[-1].end_s)
            timestamped = self._timestamped(
                itertools.chain([first], images), zero_s, first.camera_s
            )
            self._follow_script(timestamped, views, folder)
            self._radar.finish()
            self._radar.check()
            finished = not self.stopped
        return self._manifest

    def _timestamped(
        self, images: Iterator[RgbdFrame | None], zero_s: float, camera_zero_s: float
    ) -> Iterator[tuple[float, RgbdFrame | None]]:
        now_s = 0.0
        for image in images:
            if self._camera.live:
                now_s = (image.arrived_s if image else time.monotonic()) - zero_s
            elif image is not None:
                now_s = image.camera_s - camera_zero_s
                while self._timed and not self.stopped and time.monotonic() < zero_s + now_s:
                    time.sleep(0.005)
            yield now_s, image

    def _follow_script(
        self, images: Iterator[tuple[float, RgbdFrame | None]], views: ViewWriter, folder: Path
    ) -> None:
        index, committed_s = 0, time.monotonic()
        with closing(Feedback(timed=self._timed)) as feedback:
            for now_s, image in images:
                while index < len(self._steps) and now_s > self._steps[index].end_s:
                    self._end_step(index, folder)
                    index += 1
                self._radar.check()
                radar_ended = self._timed and not self._radar.running
                if self.stopped or radar_ended or index == len(self._steps):
                    break
                if image is not None:
                    views.write(self._process_image(now_s, image, index, folder))
                if time.monotonic() - committed_s > COMMIT_S:
                    views.commit()
                    committed_s = time.monotonic()
                problem = self._radar.fault or self._problem
                feedback.show(now_s, self._steps[index], self.counts, problem)
        self._end_step(index, folder)

    def _process_image(self, now_s: float, image: RgbdFrame, index: int, folder: Path) -> View:
        self._counts["frames"] += 1
        self._last = image
        if self._keep_images:
            _save_images(folder / store.IMAGES, self._counts["frames"] - 1, image)
        poses, joints = [], None
        if self._estimator is not None:
            poses = self._estimator(image.colour)
            if len(poses) == 1:
                joints = keypoints(poses[0], image)
            else:
                self._counts["several" if poses else "nobody"] += 1
            self._problem = _problem(len(poses), joints) if image.paired else "depth is out of step"
        elif now_s >= self._steps[index].start_s:
            self._still.setdefault(index, StillDepth()).add(image.depth_m)
        return View(
            time_s=now_s,
            camera_s=image.camera_s,
            number=image.number,
            people=len(poses),
            joints=joints,
        )

    def _end_step(self, index: int, folder: Path) -> None:
        if not index or index not in self._still or 0 not in self._still or self._last is None:
            return
        scene_m = self._still.pop(index).median()
        xyz = find_reflector(self._still[0].median(), scene_m, self._last.deproject)
        self._problem = f"the camera did not find the reflector at place {index}" * (xyz is None)
        if xyz is not None:
            found = {"reflector_m": xyz.tolist()}
            self._steps[index] = Step.model_validate(self._steps[index].model_dump() | found)
            self._save(folder, finished=False)

    def _save(self, folder: Path, *, finished: bool) -> None:
        update = {"steps": self._steps, "counts": self.counts, "finished": finished}
        self._manifest = self._manifest.model_copy(update=update)
        store.write_manifest(folder, self._manifest)


def keypoints(pose: Pose, image: RgbdFrame) -> list[Keypoint]:
    depth_m = image.depth_m if image.paired else np.full_like(image.depth_m, np.nan)
    xyz, outside = lift(pose.pixels, depth_m, image.intrinsics.fx, image.deproject)
    return [
        Keypoint(
            pixel=pose.pixels[joint].round(1).tolist(),
            confidence=round(float(pose.confidence[joint]), 3),
            outside=bool(outside[joint]),
            xyz=xyz[joint].round(4).tolist() if np.isfinite(xyz[joint, 0]) else None,
        )
        for joint in range(len(xyz))
    ]


def _problem(people: int, joints: list[Keypoint] | None) -> str:
    if joints is None:
        return f"{people} people in view" if people else "nobody in view"
    if outside := sum(joint.outside for joint in joints):
        return f"{outside} joints outside the image: step back or towards the middle"
    good = sum(joint.xyz is not None and joint.confidence >= MIN_CONFIDENCE for joint in joints)
    return f"only {good} joints seen: face the camera" * (good < 10)


def _save_images(folder: Path, index: int, image: RgbdFrame) -> None:
    millimetres = np.nan_to_num(image.depth_m * 1000).round().clip(0, 65_535).astype(np.uint16)
    with atomic_file(folder / f"{index:06d}.jpg") as file:
        Image.fromarray(image.colour).save(file, "JPEG", quality=90)
    with atomic_file(folder / f"{index:06d}.png") as file:
        Image.fromarray(millimetres).save(file, "PNG", compress_level=1)
