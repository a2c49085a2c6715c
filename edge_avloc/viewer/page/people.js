// A row for each person: where they are, what speaks for their speaking, and when they spoke.

import { byId, element, fill } from "./elements.js";

function place({ azimuth_deg, position_m }) {
  const degrees = Math.round(Math.abs(azimuth_deg));
  const direction = degrees ? `${degrees}° ${azimuth_deg > 0 ? "left" : "right"}` : "ahead";
  return position_m ? `${Math.hypot(...position_m).toFixed(2)} m, ${direction}` : direction;
}

function doing({ state, facing }) {
  return facing === null ? state : `${state}, ${facing ? "facing" : "turned away"}`;
}

function percent(share) {
  return share === null ? "–" : `${Math.round(100 * share)}%`;
}

function meter(name, share) {
  const node = element("span", "meter", `${name} `, element("b", "", percent(share)));
  node.style.setProperty("--share", share ?? 0);
  return node;
}

function strip(layers, { length_s, unknown }) {
  const bars = Object.entries({ ...layers, unknown }).flatMap(([kind, spans]) =>
    spans.map(([from_s, until_s]) => {
      const bar = element("i", kind);
      bar.style.right = `${(100 * until_s) / length_s}%`;
      bar.style.width = `${(100 * (from_s - until_s)) / length_s}%`;
      return bar;
    }),
  );
  return element("div", "timeline", ...bars);
}

function personRow(id, { snapshot, reasons, cues, timeline, colours }) {
  const person = snapshot.people.find((person) => person.id === id);
  const row = element(
    "li",
    id === snapshot.speaker ? "speaker" : "",
    element("span", "id", id),
    element("span", "doing", person ? doing(person) : "gone"),
    element("span", "place", person ? place(person) : ""),
  );
  row.style.setProperty("--colour", colours[(id - 1) % colours.length]);
  const own = reasons.cues.find((each) => each.id === id);
  const meters = own ? cues.filter((name) => name !== "facing").map((name) => meter(name, own[name])) : [];
  if (meters.length) row.append(element("div", "meters", ...meters));
  if (timeline) row.append(strip(timeline.people[id], timeline));
  return row;
}

function otherRow(name, layers, timeline) {
  return element("li", "other", element("span", "doing", name), strip(layers, timeline));
}

export function showPeople(state) {
  const { snapshot, reasons, timeline } = state;
  const ids = timeline ? Object.keys(timeline.people).map(Number) : snapshot.people.map((person) => person.id);
  const rows = ids.map((id) => personRow(id, state));
  if (!ids.length) {
    const nobody = "Nobody is seen or heard.";
    rows.push(timeline ? otherRow(nobody, {}, timeline) : element("li", "other", element("span", "doing", nobody)));
  }
  if (timeline?.robot.length) rows.push(otherRow("The robot's voice", { speaking: timeline.robot }, timeline));
  fill("heading", timeline ? "Who speaks, and why" : "Who is there");
  fill("speech", timeline ? `speech ${percent(reasons.speech)}` : "");
  fill("verdict", timeline ? reasons.verdict : "This rig has no microphones, so it cannot tell who speaks.");
  fill("people", ...rows);
  fill("length", timeline ? `${timeline.length_s} s ago` : "");
  byId("legend").hidden = !timeline;
}
