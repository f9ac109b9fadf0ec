// One view of the room: its canvas, its labels, and moving its camera by mouse or touch.

import { Camera } from "./camera.js";
import { clearedContext, element, setText } from "./dom.js";
import { clamp } from "./geometry.js";
import { Painter } from "./painter.js";

export class Pane {
  /** Gets the pointer before the camera does: see `PlanTool`. */
  tool = null;
  #pointers = new Map();
  #drag = null;
  #labels = new Map();

  constructor(root, isPlan, redraw) {
    Object.assign(this, { root, redraw, camera: new Camera(isPlan), canvas: root.querySelector("canvas") });
    const canvas = this.canvas;
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    canvas.ondblclick = (event) => this.tool?.doubleClick(pixelOf(event));
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
    root.querySelector(".fit").onclick = () => {
      this.camera.reset();
      redraw();
    };
    new ResizeObserver(redraw).observe(root);
  }

  draw(scene, layers, notice) {
    const { camera, canvas, root } = this;
    setText(root.querySelector(".notice"), notice ?? "");
    root.querySelector(".notice").hidden = !notice;
    root.querySelector(".fit").hidden = !camera.moved;
    if (!scene || !canvas.clientWidth) return;
    // The view follows the scene, except once the user has moved it and while they are drawing.
    const held = camera.moved || this.#pointers.size > 0 || this.tool?.drawing;
    if (!held || !camera.points) camera.aim(scene.landmarks, scene.floor, scene.layout.mount.yaw_rad);
    camera.fit(canvas.clientWidth, canvas.clientHeight);
    const painter = new Painter(clearedContext(canvas), camera, scene);
    painter.paint(layers);
    this.tool?.paint(painter);
    this.#placeLabels(painter.labels);
  }

  /** Each label sits above its pixel. A person's moves up until it covers no other person's. */
  #placeLabels(labels) {
    const before = this.#labels;
    this.#labels = new Map(labels.map(({ key }) => [key, before.get(key) ?? element("span")]));
    this.root.querySelector(".labels").replaceChildren(...this.#labels.values());
    for (const { key, text, colour, kind, opacity } of labels) {
      const node = Object.assign(this.#labels.get(key), { className: `label ${kind}` });
      setText(node, text);
      Object.assign(node.style, { color: colour, opacity });
    }
    const [width, height] = this.camera.size;
    const taken = [];
    const boxes = labels.sort((a, b) => b.pixel[1] - a.pixel[1]).map(({ key, pixel: [x, y], kind }) => {
      const node = this.#labels.get(key);
      const box = { node, width: node.offsetWidth, height: node.offsetHeight + 2 };
      [box.x, box.y] = [x - box.width / 2, y - box.height];
      if (x > 0 && x < width) box.x = clamp(box.x, 2, width - box.width - 2);
      if (y > 0 && y < height + box.height) box.y = clamp(box.y, 2, height - box.height);
      if (kind !== "person") return box;
      for (const other of taken.sort((a, b) => b.y - a.y)) {
        const sideBySide = box.x > other.x + other.width || other.x > box.x + box.width;
        if (!sideBySide && Math.abs(box.y - other.y) < box.height) box.y = Math.max(other.y - box.height, 2);
      }
      taken.push(box);
      return box;
    });
    for (const { node, x, y } of boxes) node.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
  }

  #press(event) {
    if (!this.camera.points) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, pixelOf(event));
    const first = this.#pointers.size === 1 && event.button === 0;
    this.#drag = first ? this.tool?.press(pixelOf(event), event.pointerType === "touch") : null;
    this.redraw();
  }

  #move(event) {
    const pixel = pixelOf(event);
    const before = this.#pointers.get(event.pointerId);
    if (!before) return this.camera.points && this.tool?.hover(pixel);
    this.#pointers.set(event.pointerId, pixel);
    const [dx, dy] = [pixel[0] - before[0], pixel[1] - before[1]];
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (this.#drag) {
      this.#drag.move(pixel);
    } else if (other) {
      const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1;
      this.camera.zoomAt(other, apart(pixel) / apart(before));
      this.camera.pan(dx / 2, dy / 2);
    } else if (this.camera.isPlan || event.buttons === 2 || event.shiftKey) {
      this.camera.pan(dx, dy);
    } else {
      this.camera.orbit(dx, dy);
    }
    this.redraw();
  }

  #release(event) {
    this.#pointers.delete(event.pointerId);
    this.#drag?.end?.();
    this.#drag = null;
    this.redraw();
  }

  #scroll(event) {
    event.preventDefault();
    if (this.camera.points) this.camera.zoomAt(pixelOf(event), Math.exp(-clamp(event.deltaY, -100, 100) / 500));
    this.redraw();
  }
}

const pixelOf = (event) => [event.offsetX, event.offsetY];
