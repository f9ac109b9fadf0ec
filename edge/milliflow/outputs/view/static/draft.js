// The layout being edited: its undo history, and keeping the server's copy in step with it.

import { post } from "./api.js";

const UNDO_STEPS = 200;

export class Draft {
  /** What is selected: a place's index, "region" or null. */
  selected = null;
  /** Why the server will not take the layout as it is, or why it could not be saved. */
  refusal = null;
  saving = false;
  justSaved = false;
  #undo = [];
  #revision = null;
  #waiting = null;
  #sending = false;

  /** `onStatus` is given the server's status after each change that it takes. */
  constructor(state, redraw, onStatus) {
    Object.assign(this, { state, redraw, onStatus });
  }

  /** Whether the server's layout is behind the one on show. */
  get isAhead() {
    return this.#sending || this.refusal !== null;
  }

  get isUnsaved() {
    return this.isAhead || Boolean(this.state.status?.edit?.unsaved);
  }

  get canUndo() {
    return this.#undo.length > 0;
  }

  get place() {
    return this.state.layout.places[this.selected] ?? null;
  }

  /** Take the server's layout, if another page has changed it. */
  follow(status) {
    const revision = status.edit?.revision ?? 0;
    if (this.#sending || (this.#revision !== null && revision <= this.#revision)) return;
    this.#revision = revision;
    this.refusal = null;
    Object.assign(this.state, { layout: status.layout, pose: status.room_from_sensor });
  }

  /** Follow a new run. Unsaved work is offered to it, if it starts from the same saved room. */
  restart(before, status) {
    const sameRoom = status.edit && JSON.stringify(status.edit.saved) === JSON.stringify(before?.edit?.saved);
    const unsaved = sameRoom && (before.edit.unsaved || this.refusal !== null) && this.state.layout;
    this.#revision = this.selected = null;
    this.#undo = [];
    this.justSaved = false;
    this.follow(status);
    if (unsaved) this.#replace(unsaved);
  }

  /** Begin a step that one undo takes back. */
  checkpoint() {
    this.#undo = [...this.#undo.slice(1 - UNDO_STEPS), this.state.layout];
  }

  /** Apply `mutate` to a copy of the layout. */
  change(mutate) {
    const layout = structuredClone(this.state.layout);
    mutate(layout);
    this.#replace(layout);
  }

  undo() {
    if (this.canUndo) this.#replace(this.#undo.pop());
  }

  revert() {
    this.checkpoint();
    this.selected = null;
    this.#replace(this.state.status.edit.saved);
  }

  add(kind, shape) {
    const taken = this.state.layout.places.map(({ name }) => name);
    // Letters, since a number beside a name would look like a count of people.
    const letters = (index) => String.fromCharCode(65 + (index % 26)).repeat(1 + index / 26);
    const names = [...taken, ""].map((_, index) => `${kind === "zones" ? "Zone" : "Exclusion"} ${letters(index)}`);
    this.checkpoint();
    this.selected = taken.length;
    this.change(({ places }) => places.push({ kind, name: names.find((name) => !taken.includes(name)), shape }));
  }

  remove() {
    if (!this.place) return;
    this.checkpoint();
    this.change(({ places }) => places.splice(this.selected, 1));
    this.selected = null;
  }

  save() {
    this.saving = true;
    this.#send("save");
  }

  #replace(layout) {
    this.state.layout = layout;
    this.#send("draft");
  }

  /** One request at a time, each with the layout as it then is. */
  async #send(path) {
    this.#waiting = this.#waiting === "save" ? "save" : path;
    this.justSaved = false;
    this.redraw();
    if (this.#sending) return;
    this.#sending = true;
    while (this.#waiting) {
      const sent = this.#waiting;
      this.#waiting = null;
      const reply = await post(sent, this.state.layout).catch(() => ({ refusal: "milliflow cannot be reached" }));
      this.refusal = reply.refusal ?? null;
      if (reply.refusal) continue;
      this.#revision = reply.edit.revision;
      this.state.pose = reply.room_from_sensor;
      if (sent === "save" && !this.#waiting) this.#noteSaved(reply.layout);
      this.onStatus(reply);
    }
    this.#sending = this.saving = false;
    this.redraw();
  }

  /** The server's copy has each place's new `saved_name`, and lists zones before exclusions. */
  #noteSaved(layout) {
    const place = this.place;
    this.state.layout = layout;
    if (place) this.selected = layout.places.findIndex(({ kind, name }) => kind === place.kind && name === place.name);
    this.justSaved = true;
  }
}
