// Times, counts and names, as the page writes and reads them.

const DAY_S = 86400;
const METRES = { mm: 0.001, cm: 0.01, m: 1, in: 0.0254, ft: 0.3048 };

/** Whether the results count from 1970, as a live sensor's do, and so are best read as a clock. */
export const isWallClock = (timeS) => timeS > 1e9;

/** The results' own time, with no unit. */
export function formatTime(timeS, decimals = 3) {
  const seconds = Number(timeS.toFixed(decimals));
  if (!isWallClock(timeS)) return Number.isInteger(seconds) && decimals ? seconds.toFixed(1) : `${seconds}`;
  const fraction = (seconds % 1).toFixed(decimals).slice(1).replace(/\.?0+$/, "");
  return new Date(Math.floor(seconds) * 1000).toTimeString().slice(0, 8) + fraction;
}

export function timeLabel(timeS) {
  return isWallClock(timeS) ? formatTime(Math.floor(timeS), 0) : `${formatTime(timeS, 2)} s`;
}

export function parseNumber(text) {
  const plain = text.trim().replace("−", "-").replace(",", ".");
  return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i.test(plain) ? Number(plain) : NaN;
}

/** Metres, from a number or from text such as 180 cm or 5'11". */
export function parseLength(text) {
  const feet = text.match(/^\s*(\d+)\s*(?:['’′]|ft)\s*([\d.,]+)?\s*(?:["”″]|in)?\s*$/i);
  const inches = parseNumber(feet?.[2] ?? "0");
  if (feet) return inches < 12 ? feet[1] * METRES.ft + inches * METRES.in : NaN;
  const [, number, unit = "m"] = text.toLowerCase().match(/^(.*?)(mm|cm|m|ft|in)?\s*$/);
  const mayBeThousands = METRES[unit] < 0.1 && /[.,]\d{3}\b/.test(number);
  return mayBeThousands ? NaN : parseNumber(number) * METRES[unit];
}

/** Seconds, or a time with colons. On a wall clock, that is the one nearest to `nowS`. */
export function parseTime(text, nowS) {
  const parts = text.replace(/\s*s\s*$/, "").split(":").map(parseNumber);
  if (parts.length > 3) return NaN;
  if (parts.length === 1 || !isWallClock(nowS)) return parts.reduce((sum, part) => sum * 60 + part);
  const [hours, minutes, seconds = 0] = parts;
  const timeS = new Date(nowS * 1000).setHours(hours, minutes, 0, 0) / 1000 + seconds;
  return timeS + DAY_S * Math.round((nowS - timeS) / DAY_S);
}

export function duration(seconds, minutesFromS = 300) {
  if (seconds < minutesFromS) return `${Number(seconds.toFixed(1))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const isIncident = ({ type }) => type === "fall" || type === "long_lie";

export const isNotice = ({ type }) => type === "bed_exit" || type === "inactive";

export const headcount = (count) => (count === 1 ? "1 person" : `${count} people`);

export const spaced = (name) => name.replaceAll("_", " ");

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** The name, unless it is absent or "unknown". */
export const known = (name) => (name && name !== "unknown" ? spaced(name) : null);

/** A banner's sentence, for an open incident or for an event that has no ending. */
export function describeAlert({ type, time_s: timeS, long_lie: longLie }, who) {
  const at = timeLabel(timeS);
  if (type === "bed_exit") return `${who} got out of bed at ${at}.`;
  if (type === "inactive") return `${who} had not moved for a long time at ${at} and has not been seen to move since.`;
  const began = { fall: "fell", long_lie: "had been down for a long time" }[type] ?? "was already down";
  return `${who} ${began} at ${at} and has not been seen to get up.${longLie ? " This is a long lie." : ""}`;
}

/** The most telling word for what a person is doing. */
export function doing(person, moment) {
  if (person.id in moment.falls) return moment.falls[person.id].long_lie ? "long lie" : "fallen";
  return known(person.activity) ?? known(person.posture) ?? (person.state === "still" ? "still" : "moving");
}
