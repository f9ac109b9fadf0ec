// From the room to a canvas: in perspective for the 3D view, and from straight above for the plan.

import { boxAround, clamp } from "./geometry.js";

const MARGIN_PX = { plan: 42, scene: 24 };

export class Camera {
  constructor(isPlan) {
    this.isPlan = isPlan;
    this.reset();
  }

  reset() {
    this.turn = this.isPlan ? 0 : 0.26;
    this.elevation = this.isPlan ? Math.PI / 2 : 0.4;
    this.zoom = 1;
    this.shift = [0, 0];
    this.moved = false;
  }

  /** Choose what to hold in view. The 3D view starts from behind a radar with this yaw. */
  aim(points, floor, yaw) {
    const { x_m: x, y_m: y } = boxAround(points);
    this.points = points;
    this.centre = [(x[0] + x[1]) / 2, (y[0] + y[1]) / 2, floor];
    this.distance = 1.4 * Math.max(Math.hypot(x[1] - x[0], y[1] - y[0]), 4);
    this.yaw = this.isPlan ? 0 : yaw;
  }

  /** Scale what it is aimed at to fill a canvas, and then apply the user's zoom and pan. */
  fit(width, height) {
    const { x_m: across, y_m: up } = boxAround(this.points.map((point) => this.#flatten(point)));
    const room = (size) => Math.max(size - 2 * (this.isPlan ? MARGIN_PX.plan : MARGIN_PX.scene), 40);
    this.size = [width, height];
    this.scale = this.zoom * Math.min(room(width) / (across[1] - across[0]), room(height) / (up[1] - up[0]));
    this.origin = [
      width / 2 + this.shift[0] - (this.scale * (across[0] + across[1])) / 2,
      height / 2 + this.shift[1] + (this.scale * (up[0] + up[1])) / 2,
    ];
  }

  /** A point's x and y on the canvas, and the pixels that a metre takes there. */
  project(point) {
    const [across, up, nearness] = this.#flatten(point);
    return [this.origin[0] + this.scale * across, this.origin[1] - this.scale * up, this.scale * nearness];
  }

  /** The place on the floor under a pixel of the plan. */
  floorAt([x, y]) {
    return [this.centre[0] + (x - this.origin[0]) / this.scale, this.centre[1] - (y - this.origin[1]) / this.scale];
  }

  orbit(dx, dy) {
    this.turn -= dx / 160;
    this.elevation = clamp(this.elevation + dy / 220, 0, 1.5);
    this.moved = true;
  }

  pan(dx, dy) {
    this.shift = [this.shift[0] + dx, this.shift[1] + dy];
    this.moved = true;
  }

  /** Zoom so that what is under `pixel` stays there. */
  zoomAt(pixel, factor) {
    const ratio = clamp(this.zoom * factor, 0.25, 20) / this.zoom;
    this.zoom *= ratio;
    this.pan(...[0, 1].map((axis) => (1 - ratio) * (pixel[axis] - this.size[axis] / 2 - this.shift[axis])));
  }

  #flatten([x, y, z = this.centre[2]]) {
    const [dx, dy, dz] = [x - this.centre[0], y - this.centre[1], z - this.centre[2]];
    const [cos, sin] = [Math.cos(this.yaw + this.turn), Math.sin(this.yaw + this.turn)];
    const [across, ahead] = [dx * cos + dy * sin, dy * cos - dx * sin];
    if (this.isPlan) return [across, ahead, 1];
    const depth = ahead * Math.cos(this.elevation) - dz * Math.sin(this.elevation);
    const up = ahead * Math.sin(this.elevation) + dz * Math.cos(this.elevation);
    const nearness = this.distance / Math.max(this.distance + depth, 0.2 * this.distance);
    return [across * nearness, up * nearness, nearness];
  }
}
