// The page's state, keeping it in step with the server, and drawing it.

import { get, sleep } from "./api.js";
import { byId, onButtons, pressButtons } from "./dom.js";
import { Draft } from "./draft.js";
import { Editor } from "./editor.js";
import { Pane } from "./pane.js";
import { sceneNotice, showPanel, whyOld } from "./panel.js";
import { Player } from "./player.js";
import { buildScene } from "./scene.js";
import { Timeline } from "./timeline.js";

const STATUS_MS = 400;
const OVERVIEW_MS = 2000;

const state = {
  // From the server. `connected` is null until its first answer or failure.
  connected: null,
  skeleton: null,
  status: null,
  overview: null,
  moment: null,
  // The layout on show, and its mount as a matrix. `lagging` is whether the results lag it.
  layout: null,
  pose: null,
  lagging: false,
  // Whether the results have body parts, or null until someone is seen. Without them, colour is by person.
  hasParts: null,
  byPerson: false,
  // This page's own choices.
  view: "scene",
  tab: "editor",
  colouring: "part",
  picked: null,
  layers: { flow: true, skeletons: true, occupancy: false },
};

let drawRequested = false;

function redraw() {
  if (!drawRequested) requestAnimationFrame(draw);
  drawRequested = true;
}

const panes = [new Pane(byId("scene"), false, redraw), new Pane(byId("plan"), true, redraw)];
const player = new Player(state, redraw);
const timeline = new Timeline(state, player, redraw);
const draft = new Draft(state, redraw, takeStatus);
const editor = new Editor(state, draft, panes[1], () => (state.view = "plan"));
const choices = { views: "view", tabs: "tab", colouring: "colouring" };

for (const [id, name] of Object.entries(choices)) {
  onButtons(byId(id), (value) => {
    state[name] = value;
    redraw();
  });
}
onButtons(byId("layers"), (layer) => {
  state.layers[layer] = !state.layers[layer];
  redraw();
});

const actions = {
  seek: (index) => whyOld(state) || player.seek({ index }),
  pick(id) {
    state.picked = id;
    redraw();
  },
};

function draw() {
  drawRequested = false;
  const { status, moment } = state;
  const [editable, isFile] = [Boolean(status?.edit), status?.live === false];
  const editing = editable && state.tab === "editor";
  const stopped = state.connected === false || Boolean(status?.stopped);
  const { people = [], part = [] } = moment?.result ?? {};
  if (people.length) state.hasParts ||= part.some(Boolean) || people.some(({ joints }) => joints);
  if (!people.some(({ id }) => id === state.picked)) state.picked = null;
  const chosen = state.hasParts === false ? { ...state, colouring: "person" } : state;
  state.byPerson = chosen.colouring === "person";
  byId("colouring").firstElementChild.disabled = state.hasParts === false;
  for (const [id, name] of Object.entries(choices)) pressButtons(byId(id), (value) => value === chosen[name]);
  pressButtons(byId("layers"), (layer) => state.layers[layer]);
  document.body.classList.toggle("editing", editing);
  byId("panes").dataset.view = state.view;
  byId("tabs").hidden = !editable;
  byId("activity").hidden = editing;
  Object.assign(byId("editor"), { hidden: !editing, disabled: state.connected === false });
  Object.assign(byId("player"), { hidden: !isFile, disabled: stopped });

  state.lagging = editable && (draft.isAhead || status.edit.progress !== null || moment?.history !== status.history);
  const scene = status && buildScene(state);
  showPanel(state, scene, actions);
  editor.show(editing && state.connected);
  if (isFile) {
    player.show();
    timeline.draw();
  }
  for (const pane of panes) pane.draw(scene, state.layers, sceneNotice(state));
}

function takeStatus(status) {
  const before = state.status;
  // An answer that was on its way while this page changed the layout is out of date.
  if (status.run === before?.run && status.edit?.revision < before.edit?.revision) return;
  const changed = !state.connected || JSON.stringify(status) !== JSON.stringify(before);
  Object.assign(state, { status, connected: true });
  if (status.run !== before?.run) startRun(before, status);
  draft.follow(status);
  if (!status.live && status.count && state.moment?.history !== status.history) player.refresh();
  if (changed) redraw();
}

function startRun(before, status) {
  Object.assign(state, { moment: null, overview: null, hasParts: null });
  if (status.edit) [state.view, state.layers.occupancy] = ["plan", true];
  for (const part of [player, timeline, ...panes.map((pane) => pane.camera)]) part.reset();
  draft.restart(before, status);
}

async function followStatus() {
  let overviewMs = 0;
  for (;;) {
    try {
      state.skeleton ??= await get("skeleton");
      takeStatus(await get("status"));
      const { status, overview } = state;
      const due = status.complete || performance.now() - overviewMs > OVERVIEW_MS;
      if (overview?.history !== status.history || (overview.count !== status.count && due)) {
        state.overview = await get("overview");
        overviewMs = performance.now();
        redraw();
      }
    } catch {
      if (state.connected !== false) redraw();
      state.connected = false;
    }
    await sleep(STATUS_MS);
  }
}

/** The server answers when there is a newer result, so a slow page skips some and none pile up. */
async function followLiveResults() {
  for (;;) {
    const { history = -1, index = -1 } = state.moment ?? {};
    const wanted = state.status?.live && state.connected && !document.hidden && !(whyOld(state) && state.moment);
    const reply = wanted && (await get("moment", { history, index }).catch(() => null));
    if (!reply || reply.run !== state.status.run) {
      await sleep(STATUS_MS / 4);
    } else if (reply.moment) {
      state.moment = reply.moment;
      redraw();
    }
  }
}

followStatus();
followLiveResults();
