// The editor's panel: the list of places, a field for every number, and saving.

import { byId, element, fill, onButtons, pressButtons, setText, swatch } from "./dom.js";
import { partOf } from "./draft.js";
import { COLOUR } from "./palette.js";
import { PlanTool } from "./plan_tool.js";
import { capitalised, parseLength, parseNumber } from "./words.js";

const ENDS = ["from", "to"];
// Kinds of number. `most` is in the unit shown, and `scale` turns that into the layout's.
const LENGTH = { parse: parseLength, scale: 1, decimals: 4, most: 1000, unit: " m", example: "1.8 or 180 cm" };
const HEIGHT = { ...LENGTH, most: 20 };
const MOUNT_HEIGHT = { ...LENGTH, least: 0, most: 4 }; // MAX_SENSOR_HEIGHT_M in config/room.py.
const parseAngle = (text) => parseNumber(text.replace(/(°|deg(rees)?)\s*$/i, ""));
const ANGLE = { parse: parseAngle, scale: Math.PI / 180, decimals: 1, most: 360, unit: "°", example: "15" };

export class Editor {
  #refreshers = [];
  #titles = { "mount,mirror": "Swap left and right" };

  /** `showPlan` brings the floor plan into sight. */
  constructor(state, draft, plan, showPlan) {
    Object.assign(this, { state, draft, plan });
    this.tool = new PlanTool(draft, plan, () => {
      this.show(true);
      byId("name").focus();
    });
    for (const [id, kind] of [["add-zone", "zones"], ["add-exclusion", "exclusions"], ["draw-region", "region"]]) {
      byId(id).onclick = () => {
        showPlan();
        plan.canvas.focus({ preventScroll: true });
        this.tool.begin(kind);
      };
    }
    byId("hint").querySelector("button").onclick = () => this.tool.finish(true);
    byId("delete").onclick = () => draft.remove();
    onButtons(byId("kind"), (kind) => {
      draft.checkpoint();
      draft.change((layout) => (partOf(layout, draft.selected).kind = kind === "bed" ? kind : undefined));
    });
    byId("undo").onclick = () => draft.undo();
    byId("revert").onclick = () => draft.revert();
    byId("save").onclick = () => this.#save();
    addEventListener("keydown", (event) => plan.tool && this.#shortcut(event));
    addEventListener("beforeunload", (event) => draft.isUnsaved && event.preventDefault());
    this.#buildFields();
  }

  show(active) {
    const { draft, state, tool } = this;
    this.plan.tool = active ? tool : null;
    byId("hint").hidden = !(active && tool.drawing);
    if (!active) return;
    if (tool.drawing) this.#showHint(tool.drawing);
    for (const [id, { stands }] of draft.mistakes) if (!stands()) draft.mistakes.delete(id);
    const problems = this.#problems;
    const isRefused = (id) => problems.some(({ field }) => field[0] === id);
    const places = state.layout.places.map((one) => [one.id, kindOf(one), one.name, one.id === draft.selected, isRefused(one.id)]);
    fill(byId("places"), places, (place) => this.#placeButton(place));
    byId("place").hidden = !draft.place;
    byId("kind").hidden = draft.place?.kind !== "zones";
    pressButtons(byId("kind"), (kind) => kind === (draft.place?.shape.kind ?? "area"));
    byId("provisional").hidden = !state.layout.mount.provisional;
    for (const refresh of this.#refreshers) refresh();
    const choices = Object.entries(problems[0]?.choices ?? {});
    fill(byId("choices"), choices, ([keep, text]) => element("button", { onclick: () => this.#save(keep) }, text));
    byId("undo").disabled = !draft.canUndo;
    byId("revert").disabled = !draft.isUnsaved;
    const problem = problems.length ? this.#describe(problems) : state.status.edit.problem;
    byId("edit-status").classList.toggle("problem", Boolean(problem));
    setText(byId("edit-status"), problem ?? this.#describeProgress());
  }

  /** With a mistake in a field, go to that field instead. */
  #save(keep) {
    const [mistake] = this.draft.mistakes.values();
    if (!mistake) return this.draft.save(keep);
    this.draft.selected = mistake.field[0];
    this.show(true);
    byId("editor").querySelector("input[aria-invalid=true]")?.focus();
    this.draft.redraw();
  }

  /** One for each field that is mistyped or refused. */
  get #problems() {
    const { mistakes, refusal } = this.draft;
    const fields = refusal?.fields?.length ? refusal.fields : [[]];
    return [...mistakes.values(), ...(refusal ? fields.map((field) => ({ ...refusal, field })) : [])];
  }

  /** The first problem, after the names of all the fields that have it. */
  #describe(problems) {
    const [{ layout, status }, { refusal }] = [this.state, problems[0]];
    const names = problems.filter((one) => one.refusal === refusal).map(({ field, title = this.#titles[field] }) => {
      const place = partOf(layout, field[0], true) ?? partOf(status.edit.saved, field[0], true);
      return [place ? place.name && `“${place.name}”` : field[0], title].filter(Boolean).join(", ");
    });
    return `${[[...new Set(names)].join("; "), refusal].filter(Boolean).map(capitalised).join(": ")}.`;
  }

  #describeProgress() {
    if (this.draft.saving) return "Saving…";
    const { live, service, edit } = this.state.status;
    const restart = service ? "Restart the service to use it." : "This run's outputs keep the room that it started with.";
    const saved = this.draft.justSaved ? `Saved to ${edit.file}.` : `Save writes to ${edit.file}.`;
    return [
      this.draft.isUnsaved ? "Not saved yet." : saved,
      !this.draft.isUnsaved && edit.needs_restart && restart,
      edit.progress !== null && (live ? "Applying…" : `Running the file again: ${Math.round(100 * edit.progress)}%`),
    ].filter(Boolean).join(" ");
  }

  #showHint({ kind, corners }) {
    const [text, button] = byId("hint").children;
    const start = kind === "region" ? "Drag a box on the plan." : "Drag a box on the plan, or click each corner.";
    setText(text, corners.length ? "Click the next corner, or the first to finish." : start);
    setText(button, corners.length > 2 ? "Finish" : "Cancel");
  }

  #placeButton([id, kind, name, selected, refused]) {
    const onclick = () => {
      this.draft.selected = id;
      this.draft.redraw();
    };
    const button = element(
      "button",
      { className: refused ? "line problem" : "line", onclick },
      kind === "exclusion" ? swatch("hatched", COLOUR.exclusion) : swatch("area", COLOUR.zone),
      element("span", { className: "name" }, name),
      element("span", { className: "value" }, kind),
    );
    button.setAttribute("aria-pressed", selected);
    return element("li", {}, button);
  }

  #buildFields() {
    const { draft } = this;
    this.#bind([byId("name")], "Place", "name", "", (name) => [name ?? ""], ([name]) => name.trim());
    const isBox = () => draft.place && !draft.place.shape.corners_m;
    const isExclusion = () => draft.place?.kind === "exclusions";
    byId("place-fields").append(
      this.#numbers("Place", "x (m)", "x_m", ENDS, LENGTH, { shown: isBox }),
      this.#numbers("Place", "y (m)", "y_m", ENDS, LENGTH, { shown: isBox }),
      this.#numbers("Place", "Height (m)", "z_m", ENDS, HEIGHT, { optional: true, shown: isExclusion }),
    );
    byId("region-fields").append(
      this.#numbers("Region", "x (m)", "x_m", ENDS, LENGTH, { optional: true }),
      this.#numbers("Region", "y (m)", "y_m", ENDS, LENGTH, { optional: true }),
      this.#numbers("Region", "Height (m)", "z_m", ENDS, HEIGHT, { optional: true }),
      this.#numbers("Region", "Range (m)", "range_m", ENDS, { ...LENGTH, least: 0 }),
    );
    const mirror = element("button", {}, "Swap left and right");
    mirror.onclick = () => {
      draft.checkpoint();
      draft.change((layout) => (layout.mount.mirror = !layout.mount.mirror));
    };
    this.#refreshers.push(() => mirror.setAttribute("aria-pressed", this.state.layout.mount.mirror));
    byId("mount-fields").append(
      this.#numbers("Mount", "Height (m)", "position_m", [""], MOUNT_HEIGHT, { first: 2 }),
      this.#numbers("Mount", "Position (m)", "position_m", ["x", "y"], LENGTH),
      this.#numbers("Mount", "Turn left (°)", "yaw_rad", [""], ANGLE),
      this.#numbers("Mount", "Tilt down (°)", "tilt_rad", [""], { ...ANGLE, most: 90 }),
      this.#numbers("Mount", "Roll (°)", "roll_rad", [""], ANGLE),
      element("div", { className: "row" }, mirror),
    );
  }

  /** A row with an input for each of `parts`, which are the items of the setting `key` from `first` on. */
  #numbers(group, title, key, parts, kind, { first = 0, optional = false, shown = () => true } = {}) {
    const { parse, scale, decimals, most, least = -most, unit, example } = kind;
    const inputs = parts.map((part) =>
      element("input", { ariaLabel: `${group} ${title} ${part}`.trim(), placeholder: part, autocomplete: "off" }),
    );
    const row = element("div", { className: "field" }, element("span", {}, title), ...inputs);
    const read = (value) => {
      const values = [value ?? []].flat().slice(first);
      return parts.map((_, k) => (k in values ? `${Number((values[k] / scale).toFixed(decimals))}` : ""));
    };
    const write = (texts, present) => {
      const empty = texts.filter((text) => !text.trim()).length;
      if (optional && empty === texts.length) return undefined;
      if (optional && empty) throw new RangeError("Give both ends, or leave both empty");
      const values = [present ?? []].flat();
      texts.forEach((text, k) => {
        if (text && text === read(present)[k]) return;
        const number = parse(text);
        if (Number.isNaN(number)) throw new RangeError(`Type a number, such as ${example}`);
        if (number < least || number > most) throw new RangeError(`${number}${unit} is not between ${least} and ${most}${unit}`);
        values[first + k] = Number((number * scale).toFixed(4));
      });
      if (parts === ENDS && values[0] >= values[1]) throw new RangeError("The first number must be less than the second");
      return values.length > 1 ? values : values[0];
    };
    this.#bind(inputs, group, key, title.split(" (")[0], read, write);
    this.#refreshers.push(() => (row.hidden = !shown()));
    return row;
  }

  /**
   * Keep some inputs and a setting in step, without rewriting them while one is being typed in.
   * `read` turns the value into their texts. `write` turns those into a value, or throws the reason why it cannot.
   */
  #bind(inputs, group, key, title, read, write) {
    const { draft, state } = this;
    const field = () => [group === "Place" ? draft.place?.id : group.toLowerCase(), key];
    const id = () => `${field()} ${title}`;
    if (group !== "Place") this.#titles[field()] = [this.#titles[field()], title].filter(Boolean).join(" or ");
    let [typing, before] = [false, null];
    for (const input of inputs) {
      input.onfocus = () => input.select();
      input.oninput = () => {
        if (!typing) draft.checkpoint();
        if (!typing) before = state.layout;
        typing = true;
        const texts = inputs.map(({ value }) => value);
        // Text that makes no sense leaves the value from before it, and not that of its first few keys.
        let [at, value] = [field(), valueAt(before, field())];
        try {
          value = write(texts, valueAt(state.layout, at));
          draft.mistakes.delete(id());
        } catch ({ message }) {
          // It is forgotten once the value has been set some other way, or its place deleted.
          const stands = () => partOf(state.layout, at[0]) && `${read(valueAt(state.layout, at))}` === `${read(value)}`;
          draft.mistakes.set(id(), { refusal: message, field: at, title, texts, stands });
        }
        draft.change((layout) => {
          partOf(layout, at[0], key === "name")[key] = value;
          // A height that the user types is no sample's, even if it is the same number.
          if (group === "Mount" && title === "Height") layout.mount.provisional = before.mount.provisional && draft.mistakes.has(id());
        });
      };
      input.onblur = ({ relatedTarget }) => {
        typing &&= inputs.includes(relatedTarget);
        draft.redraw();
      };
      input.addEventListener("keydown", ({ key }) => key === "Enter" && input.blur());
    }
    this.#refreshers.push(() => {
      const mistake = draft.mistakes.get(id());
      const refused = Boolean(mistake) || Boolean(draft.refusal?.fields?.some((one) => `${one}` === `${field()}`));
      for (const input of inputs) input.setAttribute("aria-invalid", refused);
      if (typing) return;
      (mistake?.texts ?? read(valueAt(state.layout, field()))).forEach((text, k) => {
        if (inputs[k].value === text) return;
        inputs[k].value = text;
        // Setting the value drops the selection, and typing would then add to the text.
        if (inputs[k] === document.activeElement) inputs[k].select();
      });
    });
  }

  #shortcut(event) {
    const { key, ctrlKey, metaKey, target } = event;
    const inField = target.matches("input");
    if (key === "s" && (ctrlKey || metaKey)) this.#save();
    else if (key === "z" && (ctrlKey || metaKey) && !inField) this.draft.undo();
    else if ((key === "Escape" || key === "Enter") && this.tool.drawing && !inField) this.tool.finish(key === "Enter");
    else if ((key === "Delete" || key === "Backspace") && !inField) this.draft.remove();
    else return;
    event.preventDefault();
  }
}

const kindOf = ({ kind, shape }) => (kind === "exclusions" ? "exclusion" : shape.kind === "bed" ? "bed" : "zone");

const valueAt = (layout, [id, key]) => partOf(layout, id, key === "name")?.[key];
