"""The part of the scene that stands still: the floor, the radar, the bounds and the zones."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import viser

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.outputs.view import palette

_USUAL_HEIGHT_M = 1.0
_EXCLUSION_HEIGHT_M = 2.0
_BEAM_CORNERS = np.array([(-1, 1.4, -0.7), (1, 1.4, -0.7), (1, 1.4, 0.7), (-1, 1.4, 0.7)]) * 0.16


class Floor:
    def __init__(self, server: viser.ViserServer, config: Config) -> None:
        self._scene, mount = server.scene, config.mount
        self.z_m = 0.0 if mount.position_m[2] > 0 else mount.position_m[2] - _USUAL_HEIGHT_M
        """A mount with no height leaves the floor unknown, so it is drawn at a usual depth."""
        low, high = _extent(config)
        self._lay_grid(np.floor(low), np.ceil(high))
        self._place_radar(config)
        if config.region.x_m and config.region.y_m:
            (left, right), (near, far) = config.region.x_m, config.region.y_m
            corners = np.array([(left, near), (right, near), (right, far), (left, far)])
            self._draw("/bounds", _loop(_at(corners, self.z_m)), (150, 156, 168))
        self._zones = {}
        for index, (name, zone) in enumerate(config.room.zones.items()):
            z_m = self.z_m + 0.01 + 0.001 * index
            edge = self._draw(f"/zone{index}", _loop(_at(zone.outline, z_m)), palette.ZONE)
            self._zones[name] = edge, self._fill(f"/zone{index}", name, zone.outline, z_m)
        for index, (name, place) in enumerate(config.room.exclusions.items()):
            span = place.z_m or (self.z_m, self.z_m + _EXCLUSION_HEIGHT_M)
            below, above = (_at(place.outline, z_m) for z_m in span)
            cage = np.concatenate([_loop(below), _loop(above), np.stack([below, above], 1)])
            self._draw(f"/exclusion{index}", cage, palette.EXCLUDED, 1.2)
            fill = self._fill(f"/exclusion{index}", f"{name} (ignored)", place.outline, span[0])
            fill.color = palette.EXCLUDED
        self._aim(server.initial_camera, config, low, high)

    def light(self, occupied: Collection[str]) -> None:
        for name, (edge, fill) in self._zones.items():
            fill.color = palette.OCCUPIED if name in occupied else palette.ZONE
            edge.colors = np.array(fill.color, np.uint8)

    def _lay_grid(self, low: Floats, high: Floats) -> None:
        """Lines are a metre apart."""
        lines = [[(x, low[1]), (x, high[1])] for x in np.arange(low[0], high[0] + 1)]
        lines += [[(low[0], y), (high[0], y)] for y in np.arange(low[1], high[1] + 1)]
        self._draw("/grid", np.stack([_at(np.array(x), self.z_m) for x in lines]), (62, 66, 76), 1)

    def _place_radar(self, config: Config) -> None:
        pose = config.mount.model_copy(update={"x_forward": False}).room_from_sensor
        apex = pose[:, 3]
        mouth = _BEAM_CORNERS @ pose[:, :3].T + apex
        rays = [(apex, corner) for corner in (*mouth, (*apex[:2], self.z_m))]
        self._draw("/radar", np.concatenate([_loop(mouth), rays]), (200, 205, 215), 1.5)
        self._label("/radar/name", "radar", (*apex[:2], self.z_m))

    def _aim(
        self, camera: viser.InitialCameraConfig, config: Config, low: Floats, high: Floats
    ) -> None:
        """From over the radar's shoulder."""
        middle, angle = (low + high) / 2, config.mount.yaw_rad + 0.22
        reach = max(float(np.linalg.norm(high - low)), 4.0)
        back = middle + 0.98 * reach * np.array([np.sin(angle), -np.cos(angle)])
        camera.position = np.append(back, self.z_m + 0.6 + 0.40 * reach)
        camera.look_at = np.append(middle, self.z_m + 0.45)
        camera.fov = 0.66

    def _draw(
        self, node: str, lines: Floats, colour: palette.Colour, pixels: float = 2.0
    ) -> viser.LineSegmentsHandle:
        return self._scene.add_line_segments(
            node, lines, colour, thickness=pixels, thickness_units="screen"
        )

    def _fill(self, node: str, name: str, outline: Floats, z_m: float) -> viser.MeshHandle:
        nearest = min(_loop(outline).mean(1).tolist(), key=lambda middle: middle[1])
        self._label(f"{node}/name", name, (*nearest, z_m))
        corners = _at(triangles(outline).reshape(-1, 2), z_m + 0.002)
        return self._scene.add_mesh_simple(
            f"{node}/fill",
            corners,
            np.arange(len(corners)).reshape(-1, 3),
            color=palette.ZONE,
            opacity=0.16,
            side="double",
            cast_shadow=False,
            receive_shadow=False,
        )

    def _label(self, node: str, text: str, position: tuple[float, ...]) -> None:
        self._scene.add_label(node, text, position=np.array(position), anchor="top-center")


def triangles(outline: Floats) -> Floats:
    """(triangles, 3, 2) that cover any simple polygon, strip by strip."""
    found = []
    for near, far in pairwise(np.unique(outline[:, 1])):
        crossings = [
            np.interp((near, far), *edge[edge[:, 1].argsort()].T[::-1])
            for edge in _loop(outline)
            if edge[:, 1].min() <= near and far <= edge[:, 1].max()
        ]
        crossings.sort(key=np.sum)
        for left, right in zip(crossings[::2], crossings[1::2], strict=True):
            found.append([(left[0], near), (right[0], near), (right[1], far)])
            found.append([(left[0], near), (right[1], far), (left[1], far)])
    return np.array(found)


def _extent(config: Config) -> tuple[Floats, Floats]:
    """The corners of the floor that is worth showing."""
    mount, region = config.mount, config.region
    radar = np.array(mount.position_m[:2])
    ahead = 2.2 * np.cos(mount.tilt_rad) * np.array([-np.sin(mount.yaw_rad), np.cos(mount.yaw_rad)])
    usual = np.array([radar + ahead - 2, radar + ahead + 2])
    for axis, span in enumerate((region.x_m, region.y_m)):
        usual[:, axis] = span or usual[:, axis]
    zones = (*config.room.zones.values(), *config.room.exclusions.values())
    seen = np.vstack([radar, usual, *(zone.outline for zone in zones)])
    seen = seen.clip(radar - min(region.range_m[1], 50), radar + min(region.range_m[1], 50))
    return seen.min(0), seen.max(0)


def _at(corners: Floats, z_m: float) -> Floats:
    return np.column_stack([corners, np.full(len(corners), z_m)])


def _loop(corners: Floats) -> Floats:
    return np.stack([corners, np.roll(corners, -1, 0)], 1)
