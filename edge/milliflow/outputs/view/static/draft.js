// The layout being edited: its undo history, and keeping the server's copy in step with it.

import { post } from "./api.js";

const UNDO_STEPS = 200;

export class Draft {
  /** What is selected: a place's id, "region" or null. */
  selected = null;
  /** Why the server will not take or save the layout: {refusal, fields, choices}. */
  refusal = null;
  /** Typed text that is not in the layout because it makes no sense, by field: {refusal, field, title, texts, stands}. */
  mistakes = new Map();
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
    return this.isAhead || this.mistakes.size > 0 || Boolean(this.state.status?.edit?.unsaved);
  }

  get canUndo() {
    return this.#undo.length > 0;
  }

  get place() {
    return partOf(this.state.layout, this.selected, true) ?? null;
  }

  /** Take the server's layout, if another page or the file has changed it. Undo must not take that back. */
  follow(status) {
    const revision = status.edit?.revision ?? 0;
    if (this.#sending || (this.#revision !== null && revision <= this.#revision)) return;
    this.#revision = revision;
    this.refusal = null;
    this.#undo = [];
    Object.assign(this.state, { layout: status.layout, pose: status.room_from_sensor });
  }

  /** Follow a new run. Unsaved work is offered to it, if it starts from the same saved room. */
  restart(before, status) {
    const describe = (edit) => JSON.stringify(edit?.saved, (key, value) => (key === "id" ? undefined : value));
    const sameRoom = status.edit && describe(status.edit) === describe(before?.edit);
    const unsaved = sameRoom && (before.edit.unsaved || this.refusal !== null) && this.state.layout;
    this.#revision = this.selected = null;
    this.justSaved = false;
    this.follow(status);
    if (!unsaved) return;
    const ids = new Map(before.edit.saved.places.map(({ id }, index) => [id, status.edit.saved.places[index].id]));
    this.#replace({ ...unsaved, places: unsaved.places.map((place) => ({ ...place, id: ids.get(place.id) ?? place.id })) });
  }

  /** Begin a step that one undo takes back. */
  checkpoint() {
    this.#undo = [...this.#undo.slice(1 - UNDO_STEPS), [this.state.layout, new Map(this.mistakes)]];
  }

  /** Apply `mutate` to a copy of the layout. */
  change(mutate) {
    const layout = structuredClone(this.state.layout);
    mutate(layout);
    this.#replace(layout);
  }

  undo() {
    if (this.canUndo) this.#replace(...this.#undo.pop());
  }

  revert() {
    this.checkpoint();
    this.selected = null;
    this.#replace(this.state.status.edit.saved, new Map());
  }

  add(kind, shape) {
    const taken = this.state.layout.places.map(({ name }) => name);
    // Letters, since a number beside a name would look like a count of people.
    const letters = (index) => String.fromCharCode(65 + (index % 26)).repeat(1 + index / 26);
    const names = [...taken, ""].map((_, index) => `${kind === "zones" ? "Zone" : "Exclusion"} ${letters(index)}`);
    this.checkpoint();
    const id = (this.selected = crypto.randomUUID());
    this.change(({ places }) => places.push({ id, kind, name: names.find((name) => !taken.includes(name)), shape }));
  }

  remove() {
    if (!this.place) return;
    this.checkpoint();
    this.change((layout) => (layout.places = layout.places.filter(({ id }) => id !== this.selected)));
    this.selected = null;
  }

  /** `keep` is one of the last refusal's choices. */
  save(keep = "") {
    this.saving = true;
    this.#send(`save?keep=${keep}`);
  }

  #replace(layout, mistakes = this.mistakes) {
    this.state.layout = layout;
    this.mistakes = mistakes;
    this.#send("draft?");
  }

  /** One request at a time, each with the layout as it then is. */
  async #send(path) {
    this.#waiting = this.#waiting?.startsWith("save") ? this.#waiting : path;
    this.justSaved = false;
    this.redraw();
    if (this.#sending) return;
    this.#sending = true;
    while (this.#waiting) {
      const sent = this.#waiting;
      this.#waiting = null;
      const request = post(`${sent}&revision=${this.#revision ?? ""}`, this.state.layout);
      const reply = await request.catch(() => ({ refusal: "milliflow cannot be reached" }));
      this.refusal = reply.refusal ? reply : null;
      if (reply.refusal) continue;
      // After a merge the server is one revision further on, so `follow` takes its layout.
      this.#revision += 1;
      this.state.pose = reply.room_from_sensor;
      this.justSaved = sent.startsWith("save");
      this.onStatus(reply);
    }
    this.#sending = this.saving = false;
    this.follow(this.state.status);
    this.redraw();
  }
}

/** The mount, the region, or by its id a place's shape, or with `whole` the place itself. */
export function partOf(layout, id, whole = false) {
  const place = layout.places.find((one) => one.id === id);
  return whole ? place : (place?.shape ?? layout[id]);
}
