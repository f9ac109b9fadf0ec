// The words round the scene: the headline, alerts, people, zones, events and the key.

import { byId, element, fill, setText, swatch } from "./dom.js";
import { COLOUR, partColour, slotColour } from "./palette.js";
import { ARROW_S } from "./scene.js";
import { capitalised, describeAlert, duration, headcount, isIncident, isNotice, isWallClock, known, spaced, timeLabel } from "./words.js";

/** Why what is on show is no longer current, or null. */
export function whyOld({ connected, status }) {
  if (connected === false) return { word: "Stopped", cause: "milliflow has stopped, or cannot be reached." };
  if (status?.stopped) return { word: "Stopped", cause: `${status.service ? "The service" : "milliflow"} has stopped.` };
  return status?.silent ? { word: "No results", cause: "Results have stopped coming." } : null;
}

/** Whether nothing is known of who is in the room. */
const isUnseen = (moment) => !moment || moment.result.state === "fault" || moment.blind?.sees_people === false;

/** The words to lay over the scene, or null. */
export function sceneNotice(state) {
  const result = state.moment?.result;
  if (whyOld(state)) return result ? `Old: last seen at ${timeLabel(result.time_s)}` : "Stopped";
  if (!result) return state.status?.complete ? "The file gave no results" : "Waiting for the first result";
  return isUnseen(state.moment) ? "The room cannot be seen" : null;
}

export function showPanel(state, scene, { seek, pick }) {
  showHeadline(state, scene);
  showAlerts(state, (id, index) => {
    if (!state.status.live) seek(index);
    pick(id);
  });
  if (!scene) return;
  showPeople(state, scene, pick);
  showZones(scene, isUnseen(state.moment));
  showEvents(state, seek);
  showKey(state, scene);
  setText(byId("frame"), state.moment ? describeFrame(state.moment) : "");
}

function showHeadline(state, scene) {
  const [old, result] = [whyOld(state), state.moment?.result];
  const source = state.status?.source;
  document.title = [old?.word, source, "milliflow"].filter(Boolean).join(" · ");
  document.body.classList.toggle("old", Boolean(old));
  setText(byId("source"), source ?? "");
  const word = result?.state === "empty" && isUnseen(state.moment) ? "blind" : (result?.state ?? "waiting");
  setText(byId("state"), old?.word ?? capitalised(word));
  byId("state").dataset.state = old ? "old" : word;
  let count = "";
  if (!old && !isUnseen(state.moment)) {
    const people = scene.people.length;
    count = result.crowded ? `More than ${headcount(people)}` : people ? headcount(people) : "Nobody";
  }
  setText(byId("count"), count);
}

function showAlerts(state, goToFall) {
  const old = whyOld(state);
  const { result, falls = {}, notices = [], blind, mismatch } = state.moment ?? {};
  const own = (className) => (one) => [describeAlert(one, `Person ${one.person}`), className, [one.person, one.index]];
  const alerts = Object.values(falls).map(own("fall"));
  for (const one of alerts.length ? [] : Object.values(state.status?.run_falls ?? {})) {
    alerts.push([describeAlert(one, "Outside this preview, someone"), "fall"]);
  }
  alerts.push(...notices.map(own("")));
  if (old) alerts.unshift([`${old.cause} This is old; the page will follow a new run.`]);
  else if (result?.state === "fault") alerts.push([`Sensor fault: ${result.cause}`]);
  else if (result?.crowded) alerts.push(["Crowded: some people seem not to be listed."]);
  if (blind) {
    // Whole minutes, since a screen reader says the banners again whenever one changes.
    const lastedS = 60 * Math.floor((result.time_s - blind.since_s) / 60);
    const lasted = lastedS > 0 ? `, for ${duration(lastedS, 60)}` : "";
    alerts.push([`Falls cannot be seen: ${blind.reason}. It has been so since ${timeLabel(blind.since_s)}${lasted}.`]);
  }
  if (mismatch ?? state.status?.mismatch) alerts.push([`${mismatch ?? state.status.mismatch}.`]);
  if (state.status?.cut_short) alerts.push([`Only the first part of the file is here. ${state.status.cut_short}.`]);
  fill(byId("alerts"), alerts, ([text, className = "", fall]) =>
    element("p", { className }, fall ? element("button", { onclick: () => goToFall(...fall) }, text) : text),
  );
}

function showPeople(state, { people }, pick) {
  // A card outlasts its words, or a click that began on one frame's card would be lost on the next.
  fillOrSay(byId("people"), people.map(({ id }) => id), isUnseen(state.moment) ? "Unknown" : "Nobody is here", (id) =>
    element("li", {}, element("button", { className: "card", onclick: () => pick(state.picked === id ? null : id) })),
  );
  people.forEach((person, index) => {
    // Beside "unknown", the confidence is that of some other class.
    const sure = known(person.activity) && !person.fallen && person.confidence !== null;
    const details = [
      known(person.posture) !== person.doing && known(person.posture),
      person.repetitions !== null && `${person.repetitions} repetition${person.repetitions === 1 ? "" : "s"}`,
      sure && `${Math.round(100 * person.confidence)}% sure`,
      person.state === "still" ? "no motion" : person.speed_mps !== null && `${person.speed_mps.toFixed(1)} m/s`,
      ...person.zones.map((zone) => `in “${zone}”`),
    ];
    const card = byId("people").children[index].firstChild;
    card.classList.toggle("fall", person.fallen);
    card.setAttribute("aria-pressed", person.id === state.picked);
    fill(card, [[person.colour, person.doing], details.filter(Boolean)], (words, row) =>
      row
        ? span("details", ...words.flatMap((text) => [" · ", span("", text)]).slice(1))
        : span("line", swatch("ring", words[0]), span("name", `Person ${person.id}`), span("doing", words[1])),
    );
  });
}

function showZones({ layout, people }, unseen) {
  const zones = layout.places
    .filter(({ kind }) => kind === "zones")
    .map(({ name }) => [name, unseen ? null : people.filter(({ zones }) => zones.includes(name)).length]);
  byId("zones").parentElement.hidden = !zones.length;
  fill(byId("zones"), zones, ([name, count]) =>
    element(
      "li",
      { className: "line" },
      swatch("area", count ? COLOUR.occupied : COLOUR.zone),
      span("name", name),
      span("value", count === null ? "unknown" : count ? headcount(count) : "empty"),
    ),
  );
}

function showEvents({ moment, status }, seek) {
  const events = (moment?.recent_events ?? []).map((event) => ({ ...event, live: status.live })).reverse();
  fillOrSay(byId("events"), events, "None yet", ({ type, text, time_s: timeS, index, live }) => {
    const kind = isIncident({ type }) ? "fall" : isNotice({ type }) ? "warning" : "";
    const words = [span(`name ${kind}`, text), span("value", `at ${timeLabel(timeS)}`)];
    if (live) return element("li", { className: "line" }, ...words);
    return element("li", {}, element("button", { className: "line", onclick: () => seek(index) }, ...words));
  });
}

function showKey(state, { layout, people }) {
  const has = (wanted) => layout.places.some(({ kind }) => kind === wanted);
  const coloured = state.byPerson
    ? people.map(({ id }) => ["dot", slotColour(state.moment.slots[id]), `Person ${id}`])
    : state.skeleton.parts.map((part, index) => ["dot", partColour(index), spaced(part)]);
  fillKey(byId("key"), [
    ...coloured,
    !state.byPerson && ["dot", COLOUR.person, "unknown part"],
    ["dot", COLOUR.nobody, "nobody's point"],
    state.layers.flow && ["arrow", "", `a point's next ${ARROW_S} s`],
    ["ring", state.byPerson ? "" : COLOUR.person, "a person; the tip is where they face"],
    people.some(({ fallen }) => fallen) && ["ring", COLOUR.fall, "fallen, or a long lie"],
    has("zones") && ["area", COLOUR.zone, "empty zone"],
    has("zones") && ["area", COLOUR.occupied, "occupied zone"],
    has("exclusions") && ["hatched", COLOUR.exclusion, "exclusion"],
    (layout.region.x_m || layout.region.y_m) && ["dashed", COLOUR.region, "region"],
    state.layers.occupancy && ["glow", COLOUR.occupancy, "time spent there"],
  ]);
}

export function fillKey(list, entries) {
  fill(list, entries.filter(Boolean), ([shape, colours, meaning]) =>
    element("li", {}, ...[colours].flat().map((colour) => swatch(shape, colour)), meaning),
  );
}

function describeFrame({ result, latency_s: latencyS, model }) {
  return [
    result.frame !== null && `Frame ${result.frame}`,
    isWallClock(result.time_s) && new Date(1000 * result.time_s).toLocaleDateString(),
    result.rate_assumed && "rate assumed",
    model,
    latencyS !== null && result.frame !== null && `latency ${(1000 * latencyS).toFixed(1)} ms`,
  ].filter(Boolean).join(" · ");
}

function fillOrSay(list, items, otherwise, build) {
  if (items.length) fill(list, items, build);
  else fill(list, [otherwise], (text) => element("li", { className: "dim" }, text));
}

const span = (className, ...content) => element("span", { className }, ...content);
