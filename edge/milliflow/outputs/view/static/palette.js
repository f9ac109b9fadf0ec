// Each colour has one meaning. The parts' colours and the people's are never on show together.

export const COLOUR = {
  person: "#e9eef7",
  nobody: "#6b7484",
  zone: "#6f86ad",
  occupied: "#5b8cff",
  exclusion: "#b8926e",
  region: "#a9b4c6",
  occupancy: "#14b8b0",
  fall: "#ff4d55",
  warning: "#f2c14e",
  present: "#37445c",
  activity: "#a3b8e2",
  event: "#ffffff",
  gap: "#a39a7c",
};

// After Okabe and Ito, whose colours stay distinct in colour blindness. Red is kept for falls.
const PARTS = ["#f0e442", "#e08cbb", "#56b4e9", "#f0a020", "#1fc48d", "#9a86ff"];
const PEOPLE = [
  "#5fe3f5", "#ffc96b", "#f77fe0", "#b2e85c", "#c9b3ff", "#ff9b7a", "#8ff0c4", "#fff7a8",
];

export const partColour = (index) => PARTS[index];

export const slotColour = (slot) => PEOPLE[slot] ?? `hsl(${(slot * 137.5) % 360} 60% 60%)`;

/** While someone is picked out, the others fade, unless they have fallen. */
export const opacityOf = ({ picked }, id, fallen) => (picked === null || picked === id || fallen ? 1 : 0.25);
