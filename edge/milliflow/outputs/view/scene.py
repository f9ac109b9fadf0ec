"""The part of the scene that moves: points, flow, skeletons and each person's label.

Nodes are made once and then only changed. viser keeps just the latest value of each property, so
a page that is slow or frozen makes nothing pile up.
"""

from dataclasses import dataclass

import numpy as np
import viser
from numpy.typing import NDArray

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.config import Config
from milliflow.outputs.view import palette
from milliflow.outputs.view.floor import Floor
from milliflow.results import Person, Result

Colours = NDArray[np.uint8]

ARROW_S = 0.3
"""An arrow is as long as its point would move in this time."""

_SHORTEST_ARROW_M = 0.05
_NO_LINES = np.empty((0, 2, 3), np.float32)
_LINEAR = np.round(255 * np.linspace(0, 1, 256) ** 2.2).astype(np.uint8)
"""viser takes a line's own colours as linear light, so sRGB ones would not match the legend."""
_TURN = np.linspace(0, 2 * np.pi, 33)
_CIRCLE = 0.32 * np.column_stack([np.cos(_TURN), np.sin(_TURN), np.zeros_like(_TURN)])
_RING = np.stack([_CIRCLE[:-1], _CIRCLE[1:]], 1)


@dataclass(frozen=True)
class Style:
    by_part: bool = True
    flow: bool = True
    skeletons: bool = True


class Scene:
    def __init__(self, server: viser.ViserServer, config: Config) -> None:
        scene = self._scene = server.scene
        scene.configure_default_lights(cast_shadow=False)
        self._floor = Floor(server, config)
        # A node that starts with one colour for all would not take one for each later.
        self._points, self._heads = (
            scene.add_point_cloud(
                node,
                np.empty((0, 3)),
                np.empty((0, 3), np.uint8),
                point_size=size,
                point_shape="circle",
                point_shading="flat",
                precision="float32",
            )
            for node, size in (("/points", 0.026), ("/heads", 0.075))
        )
        self._flow, self._bones, self._rings = (
            scene.add_line_segments(
                node,
                _NO_LINES,
                _NO_LINES.astype(np.uint8),
                thickness=pixels,
                thickness_units="screen",
            )
            for node, pixels in (("/flow", 1.4), ("/skeletons", 3.5), ("/rings", 2.5))
        )
        self._labels: list[viser.LabelHandle] = []
        self._alarm = scene.add_label(
            "/alarm",
            "Fault: the room cannot be seen",
            position=server.initial_camera.look_at,
            font_screen_scale=2.0,
            anchor="center-center",
            visible=False,
        )

    def show(self, result: Result, style: Style) -> None:
        colours = point_colours(result, by_part=style.by_part)
        self._points.points, self._points.colors = result.points, colours
        moving, lines = arrows(result)
        _set(self._flow, lines, colours[moving], shown=style.flow)
        bodies = [person.joints for person in result.people if person.joints]
        bones = np.array([np.array([body[name] for name in JOINTS])[BONES] for body in bodies])
        white = np.full((len(bodies), 3), 225, np.uint8)
        _set(self._bones, bones, white, shown=style.skeletons)
        self._heads.points = np.reshape([body["head"] for body in bodies], (-1, 3))
        self._heads.colors, self._heads.visible = white, style.skeletons
        feet = [(*person.position[:2], self._floor.z_m + 0.05) for person in result.people]
        tints = np.array([palette.of_person(person.id) for person in result.people], np.uint8)
        _set(self._rings, np.array([_RING + foot for foot in feet]), tints, shown=True)
        self._name(result.people)
        self._floor.light({zone for person in result.people for zone in person.zones})
        self._alarm.visible = result.state == "fault"

    def _name(self, people: tuple[Person, ...]) -> None:
        while len(self._labels) < len(people):
            node = f"/label{len(self._labels)}"
            self._labels.append(
                self._scene.add_label(node, "", font_screen_scale=1.2, anchor="bottom-center")
            )
        for label, person in zip(self._labels, people, strict=False):
            x, y, z = person.position
            top = person.joints["head"][2] + 0.3 if person.joints else z + 1.0
            label.text = f"{person.id}  {(person.activity or person.state).replace('_', ' ')}"
            label.position = (x, y, top)
        for index, label in enumerate(self._labels):
            label.visible = index < len(people)


def point_colours(result: Result, *, by_part: bool) -> Colours:
    """(points, 3). A point with no part, as from a 2D radar, has its person's colour."""
    colours = [
        (by_part and palette.OF_PART.get(part)) or palette.of_person(person)
        for part, person in zip(result.part, result.person, strict=True)
    ]
    return np.array(colours, np.uint8).reshape(-1, 3)


def arrows(result: Result) -> tuple[Ints, Floats]:
    """The rows of the points that move visibly, and (those, 3, 2, 3): a shaft and two barbs."""
    shafts = result.flow * (ARROW_S / (result.dt_s or ARROW_S))
    lengths = np.linalg.norm(np.nan_to_num(shafts), axis=1, keepdims=True)
    rows = (lengths[:, 0] >= _SHORTEST_ARROW_M).nonzero()[0]
    tails, along = result.points[rows], shafts[rows] / lengths[rows]
    tips = tails + shafts[rows]
    across = np.cross(along, (0, 1, 0)) + 0.2 * np.cross(along, (0, 0, 1))
    across /= np.linalg.norm(across, axis=1, keepdims=True) + 1e-9
    starts = np.stack([tails, *(tips - 0.035 * along + x * across for x in (0.016, -0.016))], 1)
    return rows, np.stack([starts, np.broadcast_to(tips[:, None], starts.shape)], 2)


def _set(node: viser.LineSegmentsHandle, groups: Floats, colours: Colours, *, shown: bool) -> None:
    """`groups` is (groups, lines, 2, 3), with a colour for each group."""
    node.visible = shown and len(groups) > 0
    if node.visible:
        node.points = groups.reshape(-1, 2, 3).astype(np.float32)
        node.colors = np.repeat(_LINEAR[colours], 2 * groups.shape[1], 0).reshape(-1, 2, 3)
