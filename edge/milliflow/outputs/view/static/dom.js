// Building elements. Strings become text nodes, so that users' names are never read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function swatch(shape, colour) {
  const node = element("i", { className: `swatch ${shape}` });
  node.style.color = colour;
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const shownItems = new WeakMap();

/** Fill `parent` with `build(item)` for each item, unless it already shows the same items. */
export function fill(parent, items, build) {
  const key = JSON.stringify(items);
  if (shownItems.get(parent) === key) return;
  shownItems.set(parent, key);
  parent.replaceChildren(...items.map(build));
}

export function onButtons(group, handle) {
  for (const button of group.children) button.onclick = () => handle(button.value);
}

export function pressButtons(group, isPressed) {
  for (const button of group.children) button.setAttribute("aria-pressed", isPressed(button.value));
}

/** A cleared context whose unit is the CSS pixel, at the screen's own resolution. */
export function clearedContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  context.lineCap = context.lineJoin = "round";
  return context;
}
