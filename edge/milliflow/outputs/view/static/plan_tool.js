// Editing on the floor plan: drawing, selecting, moving and reshaping, by mouse or touch.

import { partOf } from "./draft.js";
import { aheadOf, boxAround, contains, outline } from "./geometry.js";

const SNAP_M = 0.05;
const DRAG_PX = 4;
const REACH_PX = { mouse: 9, touch: 22 };
const TURN_HANDLE_PX = 56;
const SELECTION = "#ffffff";

const rounded = (metres) => Number(metres.toFixed(3));
const snapped = (metres) => rounded(Math.round(metres / SNAP_M) * SNAP_M);
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const ascending = (a, b) => (a < b ? [a, b] : [b, a]);
const boxBetween = (a, b) => ({ x_m: ascending(a[0], b[0]), y_m: ascending(a[1], b[1]) });
const hasArea = ({ x_m: x, y_m: y }) => x[0] < x[1] && y[0] < y[1];

export class PlanTool {
  /** What is being drawn: {kind, corners, box, pointer}. The kind may be "region". */
  drawing = null;

  /** `onAdded` is called once a new place has been drawn. */
  constructor(draft, pane, onAdded) {
    Object.assign(this, { draft, onAdded, camera: pane.camera, canvas: pane.canvas, redraw: pane.redraw });
  }

  begin(kind) {
    this.drawing = { kind, corners: [] };
    this.draft.selected = null;
    this.redraw();
  }

  /** End the drawing. It is kept if asked, and if it has enough corners. */
  finish(keep) {
    const { corners } = this.drawing;
    this.#finishWith(keep && corners.length > 2 ? { corners_m: corners } : null);
  }

  /** What to do as the pointer moves on and is released, or null to let it pan the view. */
  press(pixel, isTouch) {
    const reach = isTouch ? REACH_PX.touch : REACH_PX.mouse;
    this.canvas.focus({ preventScroll: true });
    if (this.drawing) return this.#draw(pixel, reach);
    const handle = this.#handleAt(pixel, reach);
    if (!handle) this.draft.selected = this.#targetAt(pixel, reach);
    const begin = handle?.begin ?? (this.#shape && (() => this.#moveFrom(pixel)));
    if (!begin) return null;
    let apply = null;
    return {
      move: (to) => {
        if (!apply && apart(to, pixel) < DRAG_PX) return;
        if (!apply) this.draft.checkpoint();
        apply ??= begin();
        this.draft.change((layout) => apply(layout, this.camera.floorAt(to)));
      },
    };
  }

  hover(pixel) {
    if (this.drawing) {
      this.drawing.pointer = this.#snap(pixel);
      this.redraw();
    }
    const over = this.#handleAt(pixel, REACH_PX.mouse) ?? this.#targetAt(pixel, REACH_PX.mouse);
    this.canvas.style.cursor = this.drawing ? "crosshair" : over === null ? "" : "move";
  }

  /** Remove a polygon's corner. */
  doubleClick(pixel) {
    const index = this.#handleAt(pixel, REACH_PX.touch)?.corner;
    if (index === undefined || !(this.#shape.corners_m?.length > 3)) return;
    this.draft.checkpoint();
    this.draft.change((layout) => this.#shapeIn(layout).corners_m.splice(index, 1));
  }

  paint(painter) {
    if (this.drawing) {
      const { corners, box, pointer } = this.drawing;
      const edge = box ? outline(box) : [...corners, ...(pointer ? [pointer] : [])];
      painter.path(edge, { colour: SELECTION, closed: true, fill: 0.1, dash: [4, 4] });
      for (const corner of corners) painter.dot(this.camera.project(corner), 5, SELECTION);
      return;
    }
    if (this.#shape) painter.path(outline(this.#shape), { colour: SELECTION, closed: true });
    const handles = this.#handles();
    painter.path(handles.slice(-2).map(({ at }) => at), { colour: SELECTION, alpha: 0.4, width: 1 });
    for (const { at, minor } of handles) {
      painter.dot(this.camera.project(at), minor ? 4 : 6.5, SELECTION, minor ? 0.7 : 1);
      painter.dot(this.camera.project(at), minor ? 2.5 : 4.5, "#213050");
    }
  }

  get #layout() {
    return this.draft.state.layout;
  }

  get #shape() {
    return this.#shapeIn(this.#layout);
  }

  #shapeIn(layout) {
    const shape = partOf(layout, this.draft.selected);
    return shape?.corners_m || (shape?.x_m && shape.y_m) ? shape : null;
  }

  #snap(pixel) {
    return this.camera.floorAt(pixel).map(snapped);
  }

  /** A drag draws a box, and clicks draw a polygon, which a click on its first corner closes. */
  #draw(pixel, reach) {
    const drawing = this.drawing;
    const start = this.#snap(pixel);
    const isOn = (corner) => corner && apart(this.camera.project(corner), pixel) <= reach;
    return {
      move: (to) => {
        const dragged = drawing.box || apart(to, pixel) > reach;
        if (dragged && !drawing.corners.length) drawing.box = boxBetween(start, this.#snap(to));
      },
      end: () => {
        if (this.drawing !== drawing) return;
        const closes = isOn(drawing.corners[0]) || isOn(drawing.corners.at(-1));
        if (drawing.box && hasArea(drawing.box)) this.#finishWith(drawing.box);
        else if (drawing.box) drawing.box = null;
        else if (closes && drawing.corners.length > 2) this.finish(true);
        else if (!closes && drawing.kind !== "region") drawing.corners.push(start);
      },
    };
  }

  #finishWith(shape) {
    const { kind } = this.drawing;
    this.drawing = null;
    this.canvas.style.cursor = "";
    if (shape && kind === "region") {
      this.draft.checkpoint();
      this.draft.selected = "region";
      this.draft.change(({ region }) => Object.assign(region, shape));
    } else if (shape) {
      this.draft.add(kind, shape);
      this.onAdded();
    }
    this.redraw();
  }

  /** The smallest place under a pixel, so that one inside another can be had; or the region's edge. */
  #targetAt(pixel, reach) {
    const [point, { places, region }] = [this.camera.floorAt(pixel), this.#layout];
    const size = ({ shape }) => {
      const { x_m: x, y_m: y } = boxAround(outline(shape));
      return (x[1] - x[0]) * (y[1] - y[0]);
    };
    const under = places.filter(({ shape }) => contains(outline(shape), point));
    if (under.length) return under.sort((a, b) => size(a) - size(b))[0].id;
    const within = (pixels) => contains(outline(boxAround(outline(region), pixels / this.camera.scale)), point);
    return region.x_m && region.y_m && within(reach) && !within(-reach) ? "region" : null;
  }

  #handleAt(pixel, reach) {
    const distance = ({ at }) => apart(this.camera.project(at), pixel);
    // On a small shape, a finger's reach would leave nowhere to take hold of the shape itself.
    const inside = this.#shape && contains(outline(this.#shape), this.camera.floorAt(pixel));
    const near = this.#handles().filter((handle) => distance(handle) <= (inside ? REACH_PX.mouse : reach));
    return near.sort((a, b) => distance(a) - distance(b))[0] ?? null;
  }

  /** Each has `begin()`, which gives the function that applies a drag to a layout. */
  #handles() {
    const corners = this.#shape ? outline(this.#shape) : [];
    const middles = this.draft.place ? corners.map((c, k) => c.map((v, axis) => (v + corners.at(k - 1)[axis]) / 2)) : [];
    const { mount } = this.#layout;
    const turnRadar = (layout, [x, y]) => {
      const degrees = Math.round((Math.atan2(mount.position_m[0] - x, y - mount.position_m[1]) * 180) / Math.PI);
      layout.mount.yaw_rad = Number(((degrees * Math.PI) / 180).toFixed(4));
    };
    const moveRadar = (layout, point) => layout.mount.position_m.splice(0, 2, ...point.map(snapped));
    return [
      ...corners.map((at, corner) => ({ at, corner, begin: () => this.#moveCorner(corners, corner) })),
      ...middles.map((at, corner) => ({ at, minor: true, begin: () => this.#addCorner(corners, corner) })),
      { at: mount.position_m.slice(0, 2), begin: () => moveRadar },
      { at: aheadOf(mount, TURN_HANDLE_PX / this.camera.scale), begin: () => turnRadar },
    ];
  }

  #moveCorner(corners, index) {
    return (layout, point) => {
      const shape = this.#shapeIn(layout);
      if (shape.corners_m) shape.corners_m[index] = point.map(snapped);
      else if (hasArea(boxBetween(corners.at(index - 2), point.map(snapped)))) {
        Object.assign(shape, boxBetween(corners.at(index - 2), point.map(snapped)));
      }
    };
  }

  /** This makes a box a polygon. */
  #addCorner(corners, index) {
    return (layout, point) => {
      const shape = this.#shapeIn(layout);
      delete shape.x_m;
      delete shape.y_m;
      shape.corners_m = [...corners.slice(0, index), point.map(snapped), ...corners.slice(index)];
    };
  }

  #moveFrom(pixel) {
    const [start, before] = [this.camera.floorAt(pixel), this.#shape];
    return (layout, point) => {
      const shape = this.#shapeIn(layout);
      const moved = (value, axis) => rounded(value + snapped(point[axis] - start[axis]));
      if (before.corners_m) shape.corners_m = before.corners_m.map((corner) => corner.map(moved));
      else Object.assign(shape, { x_m: before.x_m.map((x) => moved(x, 0)), y_m: before.y_m.map((y) => moved(y, 1)) });
    };
  }
}
