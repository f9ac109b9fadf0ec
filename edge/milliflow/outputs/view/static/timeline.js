// A file's timeline: a row for each person present, with their activities, events and any gaps.
//
// It is laid out by position, in which long gaps are shortened, and labelled with the results' time.

import { byId, clearedContext } from "./dom.js";
import { clamp } from "./geometry.js";
import { COLOUR, opacityOf, slotColour } from "./palette.js";
import { fillKey } from "./panel.js";
import { duration, formatTime, isIncident, isNotice, isWallClock, timeLabel } from "./words.js";

const AXIS_PX = 20;
const MARKS_PX = 9;
const INSET_PX = 6;
const SNAP_PX = 6;
const NARROWEST_S = 2;
const TICK_STEPS_S = [0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400];
const EMPTY = { spans: [], events: [], breaks: [], blind: [], clock: [] };

export class Timeline {
  #canvas = byId("timeline");
  #picture = document.createElement("canvas");
  #pictureKey = null;

  constructor(state, player, redraw) {
    Object.assign(this, { state, player, redraw });
    this.reset();
    const canvas = this.#canvas;
    // A finger may be starting to scroll the page, so it seeks only on a tap or once it moves sideways.
    let [start, dragging] = [null, false];
    const press = (event) => this.#seek(this.#eventsAt(event)[0]?.position_s ?? this.#positionAt(event.offsetX));
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [start, dragging] = [event, event.pointerType === "mouse"];
      if (dragging) press(event);
    };
    canvas.onclick = (event) => dragging || press(event);
    canvas.onpointermove = (event) => {
      if (event.buttons && start) {
        dragging ||= Math.abs(event.clientX - start.clientX) > Math.abs(event.clientY - start.clientY) + SNAP_PX;
        if (dragging) this.#seek(this.#positionAt(event.offsetX));
      }
      this.#showTooltip(event);
    };
    canvas.onpointerleave = () => (byId("tooltip").hidden = true);
    canvas.addEventListener("wheel", (event) => this.#scroll(event), { passive: false });
    byId("zoom-in").onclick = () => this.#zoom(3, state.moment?.position_s ?? 0);
    byId("zoom-out").onclick = () => this.#zoom(1 / 3, state.moment?.position_s ?? 0);
  }

  reset() {
    /** `windowS` is how much is in sight, or null for all of it. */
    Object.assign(this, { startS: 0, windowS: null, followedS: null });
  }

  draw() {
    const { moment, overview, byPerson, picked, status } = this.state;
    const canvas = this.#canvas;
    const rows = this.#data.spans.reduce((most, span) => Math.max(most, span.slot + 1), 1);
    this.rowPx = clamp(Math.floor(92 / rows), 14, 32);
    canvas.style.height = `${rows * this.rowPx + AXIS_PX}px`;
    this.#follow(moment?.position_s ?? 0);
    byId("zoom-out").disabled = this.windowS === null;
    const context = clearedContext(canvas);
    if (!canvas.width) return;
    // Only the playhead changes from frame to frame, so the rest is kept as a picture.
    const view = [this.startS, this.#shownS, canvas.width, canvas.height, byPerson, picked];
    const key = JSON.stringify([status.run, overview?.history, overview?.count, view]);
    if (key !== this.#pictureKey) {
      this.#paint(context, rows);
      this.#pictureKey = key;
      Object.assign(this.#picture, { width: canvas.width, height: canvas.height }).getContext("2d").drawImage(canvas, 0, 0);
    } else {
      context.drawImage(this.#picture, 0, 0, canvas.clientWidth, canvas.clientHeight);
    }
    if (!moment) return;
    context.fillStyle = "#7aa5ff";
    context.fillRect(this.#x(moment.position_s) - 1, 0, 2, canvas.clientHeight - AXIS_PX + 5);
    Object.assign(canvas, { ariaValueMin: 0, ariaValueMax: status.count - 1, ariaValueNow: moment.index });
    canvas.ariaValueText = timeLabel(moment.result.time_s);
  }

  get #data() {
    return this.state.overview?.timeline ?? EMPTY;
  }

  get #lengthS() {
    return Math.max(this.state.status.length_s, 0.1);
  }

  get #shownS() {
    return this.windowS ?? this.#lengthS;
  }

  get #pxPerS() {
    return (this.#canvas.clientWidth - 2 * INSET_PX) / this.#shownS;
  }

  #x(positionS) {
    return INSET_PX + (positionS - this.startS) * this.#pxPerS;
  }

  #positionAt(x) {
    return this.startS + (x - INSET_PX) / this.#pxPerS;
  }

  #paint(context, rows) {
    const { spans, events, breaks, blind } = this.#data;
    const height = rows * this.rowPx;
    const extent = (item) => {
      const [left, right] = [item.start_s, item.end_s].map((s) => clamp(this.#x(s), -9, this.#canvas.clientWidth + 9));
      return [left, right - left];
    };
    context.fillStyle = "#0b0f16";
    context.fillRect(0, 0, this.#canvas.clientWidth, height + 2);
    this.#paintAxis(context, height);
    // Falls go last, so that the briefest still shows in a long file.
    for (const span of [...spans].sort((a, b) => (a.kind === "fall") - (b.kind === "fall"))) {
      const [left, width] = extent(span);
      context.globalAlpha = opacityOf(this.state, span.person, span.kind === "fall");
      if (width > 0) this.#paintSpan(context, span, left, width);
    }
    context.globalAlpha = 1;
    for (const gap of breaks) {
      const [left, width] = extent(gap);
      context.fillStyle = `${COLOUR.gap}26`;
      context.fillRect(left, 0, Math.max(width, 1), height);
      context.fillStyle = COLOUR.gap;
      context.fillRect(left, height, Math.max(width, 1), 2);
      const text = [describeBreak(gap), gap.cause ? "Fault" : "Gap"].find((t) => context.measureText(t).width < width - 8);
      if (text) context.fillText(text, left + 4, height / 2 + 4);
    }
    context.fillStyle = COLOUR.warning;
    for (const [left, width] of blind.map(extent)) context.fillRect(left, height, Math.max(width, 1), 3);
    for (const event of [...events].sort((a, b) => urgency(a) - urgency(b))) {
      const [x, y, size] = [this.#x(event.position_s), event.slot * this.rowPx + 5, urgency(event) ? 5 : 3];
      context.fillStyle = [COLOUR.event, COLOUR.warning, COLOUR.fall][urgency(event)];
      context.beginPath();
      for (const [dx, dy] of [[-1, 0], [0, -1], [1, 0], [0, 1]]) context.lineTo(x + size * dx, y + size * dy);
      context.fill();
    }
    const slots = [...new Set(spans.filter(({ kind }) => kind === "activity").map(({ slot }) => slot))].sort();
    const activity = this.state.byPerson ? [slots.map(slotColour), "activity, by person"] : [COLOUR.activity, "activity"];
    const blindS = blind.reduce((sum, { seconds }) => sum + seconds, 0);
    fillKey(byId("timeline-key"), [
      ["bar", COLOUR.present, "present"],
      slots.length && ["bar", ...activity],
      ["diamond", COLOUR.event, "event"],
      events.some(isNotice) && ["diamond", COLOUR.warning, "bed exit or inactivity"],
      spans.some(({ kind }) => kind === "fall") && ["bar", COLOUR.fall, "fall or long lie"],
      blind.length && ["bar", COLOUR.warning, `blind to falls for ${duration(blindS)}`],
      breaks.length && ["bar", COLOUR.gap, "no data"],
    ]);
  }

  #paintSpan(context, { person, slot, kind, label }, left, width) {
    const gap = this.rowPx > 22 ? MARKS_PX : 2;
    const [top, height] = [slot * this.rowPx + gap, this.rowPx - gap];
    const own = kind === "activity" && this.state.byPerson;
    context.fillStyle = own ? slotColour(slot) : COLOUR[kind];
    context.beginPath();
    context.roundRect(left, top, Math.max(width - 1, kind === "fall" ? 3 : 1), height, 3);
    context.fill();
    if (width < 24) return;
    const choices = [label ? `Person ${person} · ${label}` : `Person ${person}`, label];
    const text = choices.find((choice) => context.measureText(choice).width < width - 14);
    context.fillStyle = kind === "present" ? "#c5d0e2" : "#0b0f16";
    if (text) context.fillText(text, Math.max(left, 0) + 7, top + height / 2 + 4);
  }

  #paintAxis(context, height) {
    const { clock } = this.#data;
    const stepS = TICK_STEPS_S.find((step) => step * this.#pxPerS > 76) ?? TICK_STEPS_S.at(-1);
    let free = 0;
    clock.forEach(([positionS, timeS], index) => {
      const endS = Math.min(clock[index + 1]?.[0] ?? this.#lengthS, this.startS + this.#shownS);
      const breakS = this.#data.breaks.find((gap) => gap.end_s === clock[index + 1]?.[0])?.start_s ?? endS;
      const offsetS = timeS - positionS;
      const firstS = Math.ceil((Math.max(positionS, this.startS) + offsetS) / stepS - 1e-6) * stepS;
      for (let tickS = firstS; tickS - offsetS <= Math.min(endS, breakS); tickS += stepS) {
        const text = formatTime(tickS, stepS < 1 ? 1 : 0) + (isWallClock(tickS) ? "" : " s");
        const [x, width] = [this.#x(tickS - offsetS), context.measureText(text).width];
        const left = clamp(x - width / 2, 0, this.#canvas.clientWidth - width);
        context.fillStyle = "#263144";
        context.fillRect(x, 0, 1, height + 5);
        context.fillStyle = "#97a4b9";
        if (left < free) continue;
        context.fillText(text, left, height + 17);
        free = left + width + 8;
      }
    });
  }

  /** The events nearest to the pointer, if it is on their mark. */
  #eventsAt({ offsetX, offsetY }) {
    const distance = (event) => Math.abs(this.#x(event.position_s) - offsetX);
    const onMark = (event) => Math.abs(offsetY - event.slot * this.rowPx - 5) <= SNAP_PX && distance(event) <= SNAP_PX;
    const near = this.#data.events.filter(onMark).sort((a, b) => urgency(b) - urgency(a) || distance(a) - distance(b));
    return near.filter((event) => event.position_s === near[0].position_s);
  }

  #showTooltip(pointer) {
    const positionS = this.#positionAt(pointer.offsetX);
    const holds = (item) => item.start_s <= positionS && positionS < item.end_s;
    const span = this.#data.spans.find((one) => holds(one) && one.slot === Math.floor(pointer.offsetY / this.rowPx));
    const gap = this.#data.breaks.find(holds);
    const events = this.#eventsAt(pointer).map((event) => `${event.text} at ${timeLabel(event.time_s)}`);
    const [anchorS, timeS] = this.#data.clock.findLast(([start]) => start <= positionS) ?? [];
    const when = timeS === undefined ? "" : timeLabel(timeS + Math.min(positionS, this.#lengthS) - anchorS);
    const blind = this.#data.blind.find(holds);
    const plain = [when, span && `Person ${span.person}`, span?.label, blind && `blind to falls: ${blind.reason}`].filter(Boolean).join(" · ");
    const tooltip = byId("tooltip");
    tooltip.textContent = events.join("\n") || (gap ? describeBreak(gap) : plain);
    tooltip.hidden = !tooltip.textContent;
    const room = this.#canvas.clientWidth - tooltip.offsetWidth;
    tooltip.style.left = `${clamp(pointer.offsetX - tooltip.offsetWidth / 2, 0, room)}px`;
  }

  #seek(positionS) {
    if (this.state.connected) this.player.seek({ position_s: positionS });
  }

  /** Bring the playhead back into sight when it has moved out. */
  #follow(positionS) {
    const outside = positionS < this.startS || positionS > this.startS + this.#shownS;
    if (outside && positionS !== this.followedS) this.startS = positionS - this.#shownS / 4;
    this.startS = clamp(this.startS, 0, Math.max(this.#lengthS - this.#shownS, 0));
    this.followedS = positionS;
  }

  #zoom(factor, aboutS) {
    const windowS = Math.max(this.#shownS / factor, NARROWEST_S);
    this.startS = aboutS - ((aboutS - this.startS) * windowS) / this.#shownS;
    this.windowS = windowS < this.#lengthS * 0.999 ? windowS : null;
    this.redraw();
  }

  #scroll(event) {
    event.preventDefault();
    this.startS += event.deltaX / this.#pxPerS;
    this.#zoom(Math.exp(-clamp(event.deltaY, -100, 100) / 300), this.#positionAt(event.offsetX));
  }
}

const urgency = (event) => 2 * isIncident(event) + isNotice(event);

function describeBreak({ cause, missing_s: missingS }) {
  if (cause) return `Sensor fault: ${cause}`;
  return missingS > 0 ? `No data for ${duration(missingS)}` : "The clock starts again";
}
