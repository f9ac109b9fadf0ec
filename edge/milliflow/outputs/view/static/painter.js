// Drawing a scene on a canvas, through either camera.

import { aheadOf, boxAround, clamp, outline } from "./geometry.js";
import { COLOUR } from "./palette.js";

const GRID = "#8ea2c6";
const RING_M = 0.32;
const EXCLUSION_HEIGHT_M = 2;
const OCCUPANCY_CELL_M = 0.1;

export class Painter {
  constructor(context, camera, scene) {
    Object.assign(this, { context, camera, scene });
    /** Text to lay over the canvas: {key, text, colour, pixel, kind, opacity}. */
    this.labels = [];
    this.opacity = 1;
  }

  paint({ occupancy }) {
    const { layout, people } = this.scene;
    this.#grid();
    if (occupancy) this.#occupancy();
    this.#region(layout.region);
    layout.places.forEach((place, index) => this.#place(place, index));
    this.#fading(people, this.#ring);
    this.#radar(layout.mount);
    this.#fading(people, this.#body);
    this.#fading(this.scene.points, this.#point);
  }

  /** Paint each item at its own opacity. */
  #fading(items, paint) {
    for (const item of items) {
      this.opacity = item.opacity ?? 1;
      paint.call(this, item);
    }
    this.opacity = 1;
  }

  /** Stroke, and optionally fill, a path through room points. One with no z is on the floor. */
  path(points, { colour, width = 1.5, alpha = 1, fill = 0, closed = false, dash = [] }) {
    const context = this.context;
    this.#trace(points, closed);
    context.fillStyle = context.strokeStyle = colour;
    if (fill) {
      context.globalAlpha = fill * this.opacity;
      context.fill();
    }
    if (width) {
      Object.assign(context, { globalAlpha: alpha * this.opacity, lineWidth: width });
      context.setLineDash(dash);
      context.stroke();
      context.setLineDash([]);
    }
    context.globalAlpha = 1;
  }

  dot([x, y], radius, colour, alpha = 1) {
    const context = Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha * this.opacity });
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    context.globalAlpha = 1;
  }

  #trace(points, closed) {
    this.context.beginPath();
    for (const point of points) this.context.lineTo(...this.camera.project(point).slice(0, 2));
    if (closed) this.context.closePath();
  }

  #label(key, text, colour, point, kind, lift = 0) {
    const [x, y] = this.camera.project(point);
    this.labels.push({ key, text, colour, kind, opacity: this.opacity, pixel: [x, y - lift] });
  }

  /** Lines a metre apart, or ten metres when there would be too many. */
  #grid() {
    const { camera, context } = this;
    const seen = camera.isPlan ? [camera.floorAt([0, 0]), camera.floorAt(camera.size)] : this.scene.landmarks;
    const rough = boxAround(seen);
    const widest = Math.max(rough.x_m[1] - rough.x_m[0], rough.y_m[1] - rough.y_m[0]);
    const step = 10 ** Math.max(Math.ceil(Math.log10(widest / 30)), 0);
    const { x_m: [left, right], y_m: [near, far] } = boxAround(seen, camera.isPlan ? 0 : step, step);
    const [cx, cy] = [(left + right) / 2, (near + far) / 2];
    const alpha = (x, y) =>
      camera.isPlan ? 0.13 : 0.3 * clamp(1.15 - Math.hypot((x - cx) / (right - cx), (y - cy) / (far - cy)), 0, 0.7);
    for (let x = left; x <= right; x += step) {
      for (let y = near; y <= far; y += step) {
        const style = { colour: GRID, width: 1 };
        if (x < right) this.path([[x, y], [x + step, y]], { ...style, alpha: alpha(x + step / 2, y) });
        if (y < far) this.path([[x, y], [x, y + step]], { ...style, alpha: alpha(x, y + step / 2) });
      }
    }
    if (!camera.isPlan) return;
    const every = step * Math.ceil(44 / (camera.scale * step));
    Object.assign(context, { fillStyle: "#76849c", textAlign: "left" });
    for (let x = Math.ceil(left / every) * every; x <= right; x += every) {
      const column = camera.project([x, 0])[0] + 4;
      if (column > 0 && column < camera.size[0] - 28) context.fillText(`${x} m`, column, camera.size[1] - 6);
    }
    for (let y = Math.ceil(near / every) * every; y <= far; y += every) {
      const row = camera.project([0, y])[1] - 4;
      if (row > 12 && row < camera.size[1] - 22) context.fillText(`${y} m`, 5, row);
    }
  }

  /** Brighter where people stayed longer, on a log scale so that a path shows beside a sofa. */
  #occupancy() {
    const { context, camera } = this;
    const secondsAt = new Map();
    for (const [x, y, , seconds] of this.scene.cells) {
      const key = `${Math.round(x / OCCUPANCY_CELL_M)},${Math.round(y / OCCUPANCY_CELL_M)}`;
      secondsAt.set(key, (secondsAt.get(key) ?? 0) + seconds);
    }
    const longest = Math.max(...secondsAt.values());
    const glow = context.createRadialGradient(0, 0, 0, 0, 0, 1);
    glow.addColorStop(0, COLOUR.occupancy);
    glow.addColorStop(1, `${COLOUR.occupancy}00`);
    context.fillStyle = glow;
    for (const [key, seconds] of secondsAt) {
      const [x, y, perMetre] = camera.project(key.split(",").map((cell) => cell * OCCUPANCY_CELL_M));
      context.save();
      context.globalAlpha = 0.16 + (0.5 * Math.log1p(seconds)) / Math.log1p(Math.max(longest, 1));
      context.transform(0.3 * perMetre, 0, 0, 0.3 * perMetre * Math.sin(camera.elevation), x, y);
      context.fillRect(-1, -1, 2, 2);
      context.restore();
    }
  }

  #region({ x_m: x, y_m: y }) {
    const style = { colour: COLOUR.region, alpha: 0.7, width: 1.2, dash: [5, 6] };
    const around = boxAround(this.scene.landmarks, 1);
    const [across, along] = [x ?? around.x_m, y ?? around.y_m];
    for (const edge of x ?? []) this.path(along.map((end) => [edge, end]), style);
    for (const edge of y ?? []) this.path(across.map((end) => [end, edge]), style);
  }

  #place({ kind, name, shape }, index) {
    const corners = outline(shape);
    const occupied = kind === "zones" && this.scene.occupied.has(name);
    const colour = kind === "exclusions" ? COLOUR.exclusion : occupied ? COLOUR.occupied : COLOUR.zone;
    this.path(corners, { colour, closed: true, fill: occupied ? 0.22 : 0.08, width: occupied ? 2 : 1.3 });
    if (kind === "exclusions") this.#exclusion(corners, shape.z_m);
    const middles = corners.map((corner, k) => corner.map((value, axis) => (value + corners.at(k - 1)[axis]) / 2));
    const lowest = middles.reduce((a, b) => (this.camera.project(b)[1] > this.camera.project(a)[1] ? b : a));
    // A name goes just inside the nearest edge if there is room, so as not to lie in a neighbour.
    const { x_m: x, y_m: y } = boxAround(corners.map((corner) => this.camera.project(corner)));
    const fits = this.camera.isPlan && y[1] - y[0] > 26 && x[1] - x[0] > 7.5 * name.length;
    this.#label(`place${index}`, name, `color-mix(in srgb, ${colour}, white 45%)`, lowest, "place", fits ? 3 : -24);
  }

  #exclusion(corners, heights = [this.scene.floor, this.scene.floor + EXCLUSION_HEIGHT_M]) {
    const style = { colour: COLOUR.exclusion, width: 1, alpha: 0.45 };
    const { x_m: [left, right], y_m: [near, far] } = boxAround(corners);
    const spacing = Math.max(9 / this.camera.scale, (right - left + far - near) / 200);
    this.context.save();
    this.#trace(corners, true);
    this.context.clip();
    for (let x = left - (far - near); x < right; x += spacing) this.path([[x, near], [x + far - near, far]], style);
    this.context.restore();
    if (this.camera.isPlan) return;
    for (const z of heights) this.path(corners.map((corner) => [...corner, z]), { ...style, closed: true });
    for (const corner of corners) this.path(heights.map((z) => [...corner, z]), style);
  }

  #radar(mount) {
    const colour = COLOUR.region;
    const foot = mount.position_m.slice(0, 2);
    for (const reach of [0.25, 0.45, 0.65]) {
      const arc = Array.from({ length: 13 }, (_, k) => aheadOf(mount, reach, (k - 6) / 8));
      this.path(arc, { colour, alpha: 0.85 - reach });
    }
    this.path([foot, mount.position_m], { colour, alpha: 0.45, width: 1 });
    const reach = 0.3 * Math.cos(mount.tilt_rad);
    const aim = [...aheadOf(mount, reach), mount.position_m[2] - 0.3 * Math.sin(mount.tilt_rad)];
    this.path([mount.position_m, aim], { colour, width: 2 });
    this.dot(this.camera.project(mount.position_m), 5, colour);
    this.#label("radar", "Radar", colour, foot, "place", -26);
  }

  #ring({ position: [x, y], colour, facing, fallen }) {
    const at = (angle, radius) => [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
    const circle = (radius) => Array.from({ length: 36 }, (_, k) => at((k * Math.PI) / 18, radius));
    this.path(circle(RING_M), { colour, closed: true, fill: fallen ? 0.3 : 0.07, alpha: 0.8 });
    if (fallen) this.path(circle(2 * RING_M), { colour, closed: true, fill: 0.12, width: 2.5 });
    if (!facing) return;
    const angle = Math.atan2(facing[1] - y, facing[0] - x);
    this.path([at(angle - 0.3, RING_M), at(angle, RING_M + 0.14), at(angle + 0.3, RING_M)], { colour, fill: 0.9, width: 0 });
  }

  #body({ id, position, colour, doing, head, bones, fallen }) {
    const { camera } = this;
    const perMetre = camera.project(position)[2];
    const width = clamp(0.028 * perMetre, 1.5, 6);
    for (const bone of bones) this.path(bone, { colour, width, alpha: camera.isPlan ? 0.5 : 0.85 });
    if (bones.length) this.dot(camera.project(head), 0.075 * perMetre, colour, camera.isPlan ? 0.5 : 0.9);
    // The more people share the canvas, the shorter their labels.
    const share = camera.size[0] / this.scene.people.length;
    const name = share > 90 ? `Person ${id}` : `#${id}`;
    const text = fallen || (!camera.isPlan && share > 110) ? `${name} · ${doing}` : name;
    const top = [position[0], position[1], (head ? head[2] : position[2] + 0.6) + 0.24];
    this.#label(`person${id}`, text, colour, top, "person", camera.isPlan ? RING_M * perMetre + 6 : 0);
  }

  #point({ position, tip, colour }) {
    const { context, camera } = this;
    const pixel = camera.project(position);
    this.dot(pixel, clamp(0.018 * pixel[2], 1.5, 4.5), colour);
    if (!tip) return;
    const [x, y] = camera.project(tip);
    const angle = Math.atan2(y - pixel[1], x - pixel[0]);
    const barb = Math.min(5, Math.hypot(y - pixel[1], x - pixel[0]) / 2);
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.1, globalAlpha: 0.7 * this.opacity });
    context.beginPath();
    context.moveTo(pixel[0], pixel[1]);
    context.lineTo(x, y);
    for (const side of [-0.45, 0.45]) {
      context.moveTo(x, y);
      context.lineTo(x - barb * Math.cos(angle + side), y - barb * Math.sin(angle + side));
    }
    context.stroke();
    context.globalAlpha = 1;
  }
}
