// Playing a file. Each page has its own playhead; the server only hands out moments.

import { get } from "./api.js";
import { byId, setText } from "./dom.js";
import { formatTime, isWallClock, parseTime } from "./words.js";

const LONGEST_TICK_S = 0.25;

export class Player {
  #box = byId("time");
  #fetching = false;

  constructor(state, redraw) {
    Object.assign(this, { state, redraw });
    this.reset();
    byId("play").onclick = () => this.toggle();
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
    this.#box.onfocus = () => {
      this.pause();
      this.#box.select();
    };
    this.#box.oninput = () => (this.typing = true);
    this.#box.onblur = () => this.#enterTime();
    this.#box.onkeydown = ({ key }) => {
      if (key === "Escape") this.typing = false;
      if (key === "Enter" || key === "Escape") this.#enterTime();
    };
    addEventListener("keydown", (event) => this.#shortcut(event));
    // A button that kept the focus after a click would take the next Space for another click.
    addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
  }

  reset() {
    Object.assign(this, { playing: true, positionS: 0, typing: false, typedS: null, wanted: null, asked: null });
  }

  toggle() {
    if (this.playing) return this.pause();
    this.#enterTime();
    if (this.#atEnd() && !this.#fetching) this.seek({ index: 0 });
    this.#play();
  }

  pause() {
    this.playing = false;
    this.redraw();
  }

  /** Step from a time that has just been typed, or any other seek that is still on its way. */
  step(frames) {
    this.#enterTime();
    const pending = this.wanted ?? this.asked;
    const from = pending && !pending.playing ? pending : { index: this.state.moment?.index ?? 0 };
    this.seek({ ...from, step: (from.step ?? 0) + frames });
  }

  /** Pause at `{index}`, `{position_s}` or `{time_s}`. */
  seek(query) {
    this.pause();
    this.typing = false;
    this.#request(query);
  }

  /** Fetch the present moment afresh, since the results have been replaced or have just begun. */
  refresh() {
    if (this.#fetching) return;
    this.#request({ position_s: this.positionS });
    this.#play(this.playing);
  }

  show() {
    const { moment, status } = this.state;
    byId("play").setAttribute("aria-label", this.playing ? "Pause" : "Play");
    const timeS = this.typedS ?? moment?.result.time_s;
    const text = timeS === undefined ? "" : formatTime(timeS);
    if (!this.typing && !this.asked?.typed && this.#box.value !== text) {
      this.#box.value = text;
      if (document.activeElement === this.#box) this.#box.select(); // So that typing still replaces it.
    }
    if (!this.typing) this.#box.removeAttribute("aria-invalid");
    byId("time-unit").hidden = isWallClock(timeS);
    setText(byId("progress"), status.complete ? "" : `Processing: ${status.count} results so far`);
  }

  #play(playing = true) {
    this.playing = playing;
    cancelAnimationFrame(this.frameRequest);
    let lastMs = performance.now();
    const tick = () => {
      if (!this.playing) return;
      const elapsedS = Math.min((performance.now() - lastMs) / 1000, LONGEST_TICK_S);
      lastMs = performance.now();
      this.#advance(elapsedS * Number(byId("speed").value));
      this.frameRequest = requestAnimationFrame(tick);
    };
    tick();
    this.redraw();
  }

  #advance(stepS) {
    const { moment, status, connected } = this.state;
    if (!moment || !connected) return;
    if (this.#atEnd() && !this.#fetching) return this.pause();
    this.positionS = Math.min(this.positionS + stepS, Math.max(status.length_s, moment.position_s));
    const due = this.positionS > moment.position_s && this.positionS >= (moment.next_position_s ?? 0);
    if (due && !this.#fetching) this.#request({ position_s: this.positionS, playing: 1 });
  }

  #atEnd() {
    const { moment, status } = this.state;
    return status.complete && moment?.index === status.count - 1;
  }

  /** One request at a time. Of those that come meanwhile, only the last is sent. */
  async #request(query) {
    this.wanted = query;
    if (this.#fetching) return;
    this.#fetching = true;
    while (this.wanted) {
      const asked = (this.asked = this.wanted);
      this.wanted = null;
      const { run, moment } = await get("moment", asked).catch(() => ({}));
      // Once paused, the frame on show stays, even if playback had asked for the next.
      if (!moment || run !== this.state.status.run || (asked.playing && !this.playing)) continue;
      this.state.moment = moment;
      this.typedS = asked.typed && moment.covers_time ? asked.time_s : null;
      if (!asked.playing) this.positionS = moment.position_s;
      this.redraw();
    }
    this.asked = null;
    this.#fetching = false;
    this.redraw();
  }

  #enterTime() {
    const timeS = parseTime(this.#box.value, this.state.moment?.result.time_s ?? 0);
    if (this.typing && Number.isFinite(timeS)) this.seek({ time_s: timeS, index: this.state.moment?.index ?? 0, typed: 1 });
    else if (this.typing && document.activeElement === this.#box) this.#box.setAttribute("aria-invalid", true);
    else this.typing = false;
    this.redraw();
  }

  #shortcut(event) {
    const { moment, status, connected } = this.state;
    if (!moment || status.live || !connected || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.target.matches("input, select") || (event.key === " " && event.target.matches("button"))) return;
    const action = {
      " ": () => this.toggle(),
      ArrowLeft: () => this.step(event.shiftKey ? -10 : -1),
      ArrowRight: () => this.step(event.shiftKey ? 10 : 1),
      Home: () => this.seek({ index: 0 }),
      End: () => this.seek({ index: status.count }),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
