// The editor's panel: the list of places, a field for every number, and saving.

import { byId, element, fill, setText, swatch } from "./dom.js";
import { COLOUR } from "./palette.js";
import { PlanTool } from "./plan_tool.js";
import { parseNumber } from "./words.js";

const DEGREE = Math.PI / 180;
const ENDS = ["from", "to"];

export class Editor {
  #refreshers = [];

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
    byId("undo").onclick = () => draft.undo();
    byId("revert").onclick = () => draft.revert();
    byId("save").onclick = () => draft.save();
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
    const places = state.layout.places.map(({ kind, name }, index) => [kind, name, index === draft.selected]);
    fill(byId("places"), places, (place, index) => this.#placeButton(place, index));
    byId("place").hidden = !draft.place;
    for (const refresh of this.#refreshers) refresh();
    byId("undo").disabled = !draft.canUndo;
    byId("revert").disabled = !draft.isUnsaved;
    const problem = draft.refusal ?? state.status.edit.problem;
    byId("edit-status").classList.toggle("problem", Boolean(problem));
    setText(byId("edit-status"), problem?.replace(/^(layout|room): |Value error, /g, "") ?? this.#describeProgress());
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

  #placeButton([kind, name, selected], index) {
    const onclick = () => {
      this.draft.selected = index;
      this.draft.redraw();
    };
    const isZone = kind === "zones";
    const button = element(
      "button",
      { className: "line", onclick },
      isZone ? swatch("area", COLOUR.zone) : swatch("hatched", COLOUR.exclusion),
      element("span", { className: "name" }, name),
      element("span", { className: "value" }, isZone ? "zone" : "exclusion"),
    );
    button.setAttribute("aria-pressed", selected);
    return element("li", {}, button);
  }

  #buildFields() {
    const { draft } = this;
    const place = (layout) => layout.places[draft.selected];
    const shape = (layout) => place(layout)?.shape;
    const region = (layout) => layout.region;
    const mount = (layout) => layout.mount;
    this.#bind([byId("name")], (layout) => [place(layout)?.name ?? ""], ([name]) => (layout) => (place(layout).name = name.trim()));
    const isBox = () => draft.place && !draft.place.shape.corners_m;
    byId("place-fields").append(
      this.#numbers("Place", "x (m)", shape, "x_m", ENDS, { shown: isBox }),
      this.#numbers("Place", "y (m)", shape, "y_m", ENDS, { shown: isBox }),
      this.#numbers("Place", "Height (m)", shape, "z_m", ENDS, { optional: true, shown: () => draft.place?.kind === "exclusions" }),
    );
    byId("region-fields").append(
      this.#numbers("Region", "x (m)", region, "x_m", ENDS, { optional: true }),
      this.#numbers("Region", "y (m)", region, "y_m", ENDS, { optional: true }),
      this.#numbers("Region", "Height (m)", region, "z_m", ENDS, { optional: true }),
      this.#numbers("Region", "Range (m)", region, "range_m", ENDS),
    );
    const mirror = element("button", {}, "Swap left and right");
    mirror.onclick = () => {
      draft.checkpoint();
      draft.change((layout) => (layout.mount.mirror = !layout.mount.mirror));
    };
    this.#refreshers.push(() => mirror.setAttribute("aria-pressed", this.state.layout.mount.mirror));
    byId("mount-fields").append(
      this.#numbers("Mount", "x, y, z (m)", mount, "position_m", ["x", "y", "z"]),
      this.#numbers("Mount", "Turn left (°)", mount, "yaw_rad", [""], { unit: DEGREE }),
      this.#numbers("Mount", "Tilt down (°)", mount, "tilt_rad", [""], { unit: DEGREE }),
      this.#numbers("Mount", "Roll (°)", mount, "roll_rad", [""], { unit: DEGREE }),
      element("div", { className: "row" }, mirror),
    );
  }

  /** A row with an input for each of `parts`, which edits `owner(layout)[key]`. */
  #numbers(group, title, owner, key, parts, { unit = 1, optional = false, shown = () => true } = {}) {
    const inputs = parts.map((part) =>
      element("input", { ariaLabel: `${group} ${title} ${part}`.trim(), placeholder: part, autocomplete: "off" }),
    );
    const row = element("div", { className: "field" }, element("span", {}, title), ...inputs);
    const read = (layout) => {
      const values = [owner(layout)?.[key] ?? []].flat();
      return parts.map((_, k) => (k in values ? `${Number((values[k] / unit).toFixed(unit === 1 ? 4 : 1))}` : ""));
    };
    const parse = (texts) => {
      if (optional && texts.every((text) => !text.trim())) return (layout) => delete owner(layout)[key];
      const values = texts.map((text) => Number((parseNumber(text) * unit).toFixed(4)));
      if (!values.every(Number.isFinite)) return null;
      return (layout) => (owner(layout)[key] = parts.length > 1 ? values : values[0]);
    };
    this.#bind(inputs, read, parse);
    this.#refreshers.push(() => (row.hidden = !shown()));
    return row;
  }

  /**
   * Keep some inputs and the layout in step, without rewriting them while one is being typed in.
   * `parse` turns their texts into a change to the layout, or into null if they make no sense yet.
   */
  #bind(inputs, read, parse) {
    let typing = false;
    const mark = (invalid) => inputs.forEach((input) => input.setAttribute("aria-invalid", invalid));
    for (const input of inputs) {
      input.onfocus = () => input.select();
      input.oninput = () => {
        if (!typing) this.draft.checkpoint();
        typing = true;
        const change = parse(inputs.map(({ value }) => value));
        mark(!change);
        if (change) this.draft.change(change);
      };
      input.onblur = ({ relatedTarget }) => {
        typing &&= inputs.includes(relatedTarget);
        this.draft.redraw();
      };
      input.addEventListener("keydown", ({ key }) => key === "Enter" && input.blur());
    }
    this.#refreshers.push(() => {
      if (typing) return;
      mark(false);
      read(this.state.layout).forEach((text, k) => {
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
    if (key === "s" && (ctrlKey || metaKey)) this.draft.save();
    else if (key === "z" && (ctrlKey || metaKey) && !inField) this.draft.undo();
    else if ((key === "Escape" || key === "Enter") && this.tool.drawing && !inField) this.tool.finish(key === "Enter");
    else if ((key === "Delete" || key === "Backspace") && !inField) this.draft.remove();
    else return;
    event.preventDefault();
  }
}
