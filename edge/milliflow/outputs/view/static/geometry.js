// The room's axes are x right, y forward and z up, in metres. A pose is a 3 x 4 matrix.

const USUAL_RADAR_HEIGHT_M = 1;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const transform = (pose, [x, y, z]) => pose.map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);

/** A function that moves a point placed under the mount `from` to where `to` would place it. */
export function remount(from, to) {
  const inSensor = (point) =>
    [0, 1, 2].map((axis) => from.reduce((sum, row, k) => sum + row[axis] * (point[k] - row[3]), 0));
  return (point) => transform(to, inSensor(point));
}

/** A mount with no height leaves the floor unknown, so it is drawn at a usual depth. */
export function floorHeight(mount) {
  const z = mount.position_m[2];
  return z > 0 ? 0 : z - USUAL_RADAR_HEIGHT_M;
}

/** The place on the floor plan that lies `distance` from the radar, `turn` left of straight ahead. */
export function aheadOf(mount, distance, turn = 0) {
  const [x, y] = mount.position_m;
  return [x - distance * Math.sin(mount.yaw_rad + turn), y + distance * Math.cos(mount.yaw_rad + turn)];
}

/** The corners of a zone, an exclusion or a region, in order round its edge. */
export function outline(shape) {
  if (shape.corners_m) return shape.corners_m;
  const [[left, right], [near, far]] = [shape.x_m, shape.y_m];
  return [[left, near], [right, near], [right, far], [left, far]];
}

export function contains(corners, [x, y]) {
  let inside = false;
  corners.forEach(([ax, ay], index) => {
    const [bx, by] = corners.at(index - 1);
    if (ay > y !== by > y && x < ax + ((y - ay) * (bx - ax)) / (by - ay)) inside = !inside;
  });
  return inside;
}

/** The smallest box round some points, grown by `margin` and then to a multiple of `step`. */
export function boxAround(points, margin = 0, step = 0.001) {
  const span = (axis) => [
    Math.floor((points.reduce((low, p) => Math.min(low, p[axis]), Infinity) - margin) / step) * step,
    Math.ceil((points.reduce((high, p) => Math.max(high, p[axis]), -Infinity) + margin) / step) * step,
  ];
  return { x_m: span(0), y_m: span(1) };
}

/** Whether the region and the exclusions let a point belong to a person. */
export function isWatched({ mount, region, places }, point) {
  const within = (span, value) => !span || (span[0] <= value && value <= span[1]);
  const range = Math.hypot(...point.map((value, axis) => value - mount.position_m[axis]));
  const excludes = ({ kind, shape }) =>
    kind === "exclusions" && within(shape.z_m, point[2]) && contains(outline(shape), point);
  return (
    [region.x_m, region.y_m, region.z_m].every((span, axis) => within(span, point[axis])) &&
    within(region.range_m, range) &&
    !places.some(excludes)
  );
}
