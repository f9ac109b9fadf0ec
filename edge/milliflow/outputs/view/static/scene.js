// What both views and the panel show of the present moment, in the axes of the present layout.
//
// While an edit's results are still being computed, the moment's results come from other settings.
// They are then moved and filtered here, so that the edit shows at once.

import { aheadOf, boxAround, contains, floorHeight, isWatched, outline, remount, transform } from "./geometry.js";
import { COLOUR, opacityOf, partColour, slotColour } from "./palette.js";
import { doing } from "./words.js";

/** An arrow is as long as its point would move in this time. */
export const ARROW_S = 0.3;

const SHORTEST_ARROW_M = 0.05;
const HEADROOM_M = 2.1;
const WIDEST_REGION_M = 20;

export function buildScene(state) {
  const { layout, moment } = state;
  const floor = floorHeight(layout.mount);
  const cells = (state.overview?.occupancy ?? []).map((cell) => [...transform(state.pose, cell), cell[3]]);
  const scene = { layout, floor, cells, points: [], people: [] };
  if (moment) {
    const place = remount(moment.room_from_sensor, state.pose);
    const counts = (point) => !state.lagging || isWatched(layout, point);
    scene.points = buildPoints(state, place, counts);
    scene.people = moment.result.people
      .map((person) => buildPerson(state, person, place))
      .filter((person) => counts(person.position));
  }
  scene.occupied = new Set(scene.people.flatMap((person) => person.zones));
  scene.landmarks = landmarks(scene);
  return scene;
}

function buildPoints(state, place, counts) {
  const { points, flow, part, person, dt_s: stepS } = state.moment.result;
  const colourOf = (row) => {
    if (state.byPerson) return slotColour(state.moment.slots[person[row]]);
    return part[row] === null ? COLOUR.person : partColour(state.skeleton.parts.indexOf(part[row]));
  };
  return points.map((point, row) => {
    const position = place(point);
    if (person[row] === null || !counts(position)) return { position, colour: COLOUR.nobody };
    const shaft = state.layers.flow && flow[row]?.map((metres) => (metres * ARROW_S) / stepS);
    const visible = shaft && Math.hypot(...shaft) >= SHORTEST_ARROW_M;
    const tip = visible && place(point.map((value, axis) => value + shaft[axis]));
    return { position, tip, colour: colourOf(row), opacity: opacityOf(state, person[row], person[row] in state.moment.falls) };
  });
}

function buildPerson(state, person, place) {
  const position = place(person.position);
  const joint = (name) => place(person.joints[name]);
  const [x, y, z] = person.position;
  const [heading, fallen] = [person.heading_rad, person.id in state.moment.falls];
  const zonesAround = () =>
    state.layout.places
      .filter(({ kind, shape }) => kind === "zones" && contains(outline(shape), position))
      .map(({ name }) => name);
  return {
    ...person,
    position,
    colour: fallen ? COLOUR.fall : state.byPerson ? slotColour(state.moment.slots[person.id]) : COLOUR.person,
    opacity: opacityOf(state, person.id, fallen),
    doing: doing(person, state.moment),
    fallen,
    zones: state.lagging ? zonesAround() : person.zones,
    facing: heading === null ? null : place([x + Math.cos(heading), y + Math.sin(heading), z]),
    head: person.joints && joint("head"),
    bones: person.joints && state.layers.skeletons ? state.skeleton.bones.map((bone) => bone.map(joint)) : [],
  };
}

/** What the opening view must hold: the radar, the layout, and everywhere that anyone has been. */
function landmarks({ layout: { mount, region, places }, floor, cells, people }) {
  const visited = [...cells, ...people.map((person) => person.position)];
  const corners = outline(boxAround(visited.length ? visited : [aheadOf(mount, 2)], visited.length ? 0.5 : 1.5, 0.5));
  const isRoomSized = (span) => span && span[1] - span[0] <= WIDEST_REGION_M;
  const shapes = [region, ...places.map(({ shape }) => shape)].filter(
    (shape) => shape.corners_m || (isRoomSized(shape.x_m) && isRoomSized(shape.y_m)),
  );
  return [
    mount.position_m,
    ...[mount.position_m, ...corners, ...shapes.flatMap(outline)].map(([x, y]) => [x, y, floor]),
    ...corners.map(([x, y]) => [x, y, floor + HEADROOM_M]),
  ];
}
