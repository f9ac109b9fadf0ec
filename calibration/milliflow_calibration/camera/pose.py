"""2D pose: MediaPipe's two BlazePose networks, run through LiteRT.

A detector finds each person, and a second network places 33 landmarks in an upright crop of them.
The landmarks give the next frame's crop, so the detector runs only now and then, for newcomers.
It was trained on one person near the camera, so it is shown enlarged parts of the image in turn,
with the faces of those who are already followed painted out.
"""

import math
import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from scipy.ndimage import affine_transform
from scipy.special import expit

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError

DETECT_EVERY = 3

Pixels = NDArray[np.uint8]
"""(height, width, 3), as RGB."""

_MEMBERS = ("pose_detector.tflite", "pose_landmarks_detector.tflite")
_MAX_NETWORK_BYTES = 100_000_000
_MAX_CANDIDATES = 4
_CROP_MARGIN = 1.25
_WINDOW = 3  # Heat-map cells to either side of a landmark.
_LANDMARKS = {
    "head": (7, 8),  # The ears, which are placed even from behind.
    "neck": (11, 12),
} | {
    f"{side}_{name}": (index + right,) * 2
    for right, side in enumerate(("left", "right"))
    for name, index in zip(
        ("shoulder", "elbow", "wrist", "hip", "knee", "ankle"),
        (11, 13, 15, 23, 25, 27),
        strict=True,
    )
}
_PAIRS = np.array([_LANDMARKS[name] for name in JOINTS])
_UPPER_BODY = [i for i, name in enumerate(JOINTS) if name.endswith(("head", "shoulder", "hip"))]
# One row for each of the detector's outputs: the centre of its cell, as a share of the image.
_ANCHORS = np.array(
    [
        ((column + 0.5) / cells, (row + 0.5) / cells)
        for cells, repeats in ((28, 2), (14, 2), (7, 6))
        for row in range(cells)
        for column in range(cells)
        for _ in range(repeats)
    ]
)


class Pose(NamedTuple):
    pixels: Floats
    """(14, 2): column and row, with a pixel's centre at whole numbers."""
    confidence: Floats
    """(14,), from 0 to 1."""

    @property
    def head_size(self) -> float:
        return math.dist(*self.pixels[:2])

    def overlaps(self, other: "Pose") -> bool:
        """Whether this head lies on the other's head or trunk, so that they are one person."""
        trunk, margin = other.pixels[_UPPER_BODY], max(self.head_size, other.head_size)
        outside = self.pixels[0] - self.pixels[0].clip(trunk.min(axis=0), trunk.max(axis=0))
        return math.hypot(*outside) < margin


class _Crop(NamedTuple):
    """A square in the image. Its point (u, v), from -0.5 to 0.5, is at centre + axes @ (u, v)."""

    centre: Floats
    axes: Floats

    @classmethod
    def around(cls, hips: Floats, top: Floats) -> "_Crop":
        down = 2 * _CROP_MARGIN * (hips - top)
        return cls(hips, np.array([[down[1], down[0]], [-down[0], down[1]]]))

    def cut(self, image: Pixels, size: int, outside: Literal["grid-constant", "nearest"]) -> Floats:
        """(1, size, size, 3), from 0 to 1. Past the image it is black, or the nearest pixel."""
        corner = self.centre - self.axes.sum(axis=1) / 2
        matrix = self.axes[::-1, ::-1] / size  # Rows come first.
        cut = np.empty((3, size, size), np.float32)
        for colour, plane in enumerate(cut):
            affine_transform(
                image[..., colour], matrix, corner[::-1], output=plane, order=1, mode=outside
            )
        return np.ascontiguousarray(np.moveaxis(cut, 0, -1)[None]) / np.float32(255)


class _Network:
    def __init__(self, content: bytes) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        self._interpreter.allocate_tensors()
        (given,) = self._interpreter.get_input_details()
        self._input, self.size = given["index"], int(given["shape"][1])
        self.outputs = {
            tuple(output["shape"][1:].tolist()): output["index"]
            for output in self._interpreter.get_output_details()
        }
        """Each output's index, by its shape."""

    def __call__(self, pixels: Floats, *shapes: tuple[int, ...]) -> list[Floats]:
        self._interpreter.set_tensor(self._input, pixels)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(self.outputs[shape])[0] for shape in shapes]


_DETECTOR_OUTPUTS = ((len(_ANCHORS), 12), (len(_ANCHORS), 1))
_LANDMARK_OUTPUTS = ((195,), (1,), (64, 64, 39))


class BlazePose:
    """Give it a camera's images in order."""

    def __init__(self, task: Path) -> None:
        """`task` is a Pose Landmarker bundle: lite, full or heavy."""
        try:
            with zipfile.ZipFile(task) as archive:
                contents = [archive.open(name).read(_MAX_NETWORK_BYTES) for name in _MEMBERS]
            self._detector, self._landmarker = map(_Network, contents)
            if {*_DETECTOR_OUTPUTS} - {*self._detector.outputs} or {*_LANDMARK_OUTPUTS} - {
                *self._landmarker.outputs
            }:
                raise ValueError("its networks have other outputs")
        except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError) as error:
            raise InputError(f"{task} is not a MediaPipe Pose Landmarker file: {error}") from None
        self._tracked: list[tuple[Pose, _Crop]] = []
        self._calls = self._searches = 0

    def __call__(self, image: Pixels) -> list[Pose]:
        """Everyone in view."""
        crops, self._tracked = [crop for _, crop in self._tracked], []
        self._track(image, crops)
        windows = _windows(*image.shape[1::-1])
        if not self._tracked or self._calls % DETECT_EVERY == 0:
            for _ in range(1 if self._calls else len(windows)):
                window = windows[self._searches % len(windows)]
                self._searches += 1
                self._track(image, self._detect(self._without_faces(image), window))
        self._calls += 1
        return [pose for pose, _ in self._tracked]

    def _track(self, image: Pixels, crops: list[_Crop]) -> None:
        for crop in crops[: _MAX_CANDIDATES - len(self._tracked)]:
            located = self._locate_landmarks(image, crop)
            if located and not any(located[0].overlaps(pose) for pose, _ in self._tracked):
                self._tracked.append(located)

    def _without_faces(self, image: Pixels) -> Pixels:
        image = image.copy()
        for pose, _ in self._tracked:
            head, reach = pose.pixels[0], 1.2 * pose.head_size
            (left, top), (right, bottom) = np.add.outer((-reach, reach), head).clip(0).astype(int)
            image[top:bottom, left:right] = 128
        return image

    def _detect(self, image: Pixels, window: _Crop) -> list[_Crop]:
        side, size = window.axes[0, 0], self._detector.size
        raw, logits = self._detector(
            2 * window.cut(image, size, "grid-constant") - 1, *_DETECTOR_OUTPUTS
        )
        likely = np.flatnonzero(logits[:, 0] > 0)
        score = expit(logits[likely, 0])
        # A face's centre and size, then the hips, a point above the head, and two that go unused.
        pairs = raw[likely].reshape(-1, 6, 2) / size
        places = window.centre + side * (pairs + _ANCHORS[likely, None] - 0.5)
        crops: list[_Crop] = []
        while score.any() and len(crops) < _MAX_CANDIDATES:
            best = score.argmax()
            apart = np.linalg.norm(places[:, 0] - places[best, 0], axis=1)
            votes = score * (apart <= side * abs(pairs[best, 1, 0]) / 2)
            crops.append(_Crop.around(*np.average(places[:, 2:4], axis=0, weights=votes)))
            score = score - votes
        return crops

    def _locate_landmarks(self, image: Pixels, crop: _Crop) -> tuple[Pose, _Crop] | None:
        size = self._landmarker.size
        raw, present, heat = self._landmarker(crop.cut(image, size, "nearest"), *_LANDMARK_OUTPUTS)
        if present[0] < 0.5:
            return None
        raw = raw.reshape(-1, 5)  # x, y, depth, and the logits of being unhidden and in the image.
        xy = crop.centre + (_refined(raw[:, :2] / size, heat) - 0.5) @ crop.axes.T
        confidence = expit(raw[:, 3:].min(axis=1))
        pose = Pose(xy[_PAIRS].mean(axis=1), confidence[_PAIRS].min(axis=1))
        if confidence[list(_LANDMARKS["neck"])].max() < 0.5:  # No shoulder: a false detection.
            return None
        return pose, _Crop.around(xy[33], xy[34])


def _windows(width: int, height: int) -> list[_Crop]:
    """The whole image, then overlapping squares of half its size."""
    side = max(width, height) / 2
    columns, rows = (
        np.linspace(side / 2, length - side / 2, max(math.ceil(2 * length / side) - 1, 1))
        for length in (width, height)
    )
    whole = _Crop(np.array([width, height]) / 2, 2 * side * np.eye(2))
    return [whole, *(_Crop(np.array([x, y]), side * np.eye(2)) for y in rows for x in columns)]


def _refined(shares: Floats, heat: Floats) -> Floats:
    """Move each landmark to the centre of the heat around it, where there is enough."""
    refined, cells = shares.copy(), len(heat)
    for index, (column, row) in enumerate(np.floor(shares * cells).astype(int).tolist()):
        if not (0 <= column < cells and 0 <= row < cells):
            continue
        rows, columns = (
            slice(max(at - _WINDOW, 0), min(at + _WINDOW + 1, cells)) for at in (row, column)
        )
        near = expit(heat[rows, columns, index])
        if near.max() >= 0.5:
            centre = near.sum(0) @ np.r_[columns], near.sum(1) @ np.r_[rows]
            refined[index] = np.divide(centre, near.sum() * cells)
    return refined
