// Asks for a window, shows it, and asks again. What the service says only ever becomes text nodes.

const RETRY_MS = 1000;
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Leaves alone what has not changed, so that a warning can be selected and copied.
function fill(id, ...children) {
  const next = byId(id).cloneNode();
  next.append(...children);
  if (!next.isEqualNode(byId(id))) byId(id).replaceChildren(...next.childNodes);
}

function place({ azimuth_deg, position_m }) {
  const degrees = Math.round(Math.abs(azimuth_deg));
  const direction = degrees ? `${degrees}° ${azimuth_deg > 0 ? "left" : "right"}` : "ahead";
  return position_m ? `${Math.hypot(...position_m).toFixed(2)} m, ${direction}` : direction;
}

function personRow(id, turns, { snapshot, history_s, colours }) {
  const person = snapshot.people.find((person) => person.id === id);
  const bars = turns.map(([start, end]) => {
    const bar = element("span", "turn");
    bar.style.right = `${(100 * (snapshot.t - end)) / history_s}%`;
    bar.style.width = `${(100 * (end - start)) / history_s}%`;
    return bar;
  });
  const row = element(
    "li",
    person?.speaking ? "speaking" : "",
    element("span", "id", id),
    element("span", "doing", person ? person.state + (person.speaking ? ", speaking" : "") : "gone"),
    element("span", "place", person ? place(person) : ""),
    element("div", "timeline", ...bars),
  );
  row.style.setProperty("--colour", colours[(id - 1) % colours.length]);
  return row;
}

function showHealth({ health, compute_ms, robot_speaking }) {
  const rows = [
    ["Camera", health.camera, health.camera],
    ["Microphones", health.microphones, health.microphones],
    ["Face detector", health.face_detector ?? "none"],
    ["Speech detector", health.speech_detector ?? "none"],
    ["Robot's voice", robot_speaking ? "on" : "off"],
    ["Compute", `${compute_ms.toFixed(1)} ms`],
    ["Overruns", health.overruns],
  ];
  fill("health", ...rows.flatMap(([name, value, kind = ""]) => [element("dt", "", name), element("dd", kind, value)]));
  fill("warnings", ...health.warnings.map((warning) => element("li", "", warning)));
}

function showStatus(problem) {
  document.body.classList.toggle("stale", Boolean(problem));
  fill("status", problem ?? "Live");
}

async function showNextWindow() {
  const state = await (await fetch("state.json")).json();
  if (state.snapshot) {
    const figure = byId("figure");
    figure.src = `figure.jpg?${state.snapshot.run_id}-${state.snapshot.seq}`;
    await figure.decode();
    figure.hidden = false;
    fill("people", ...Object.entries(state.turns).map(([id, turns]) => personRow(Number(id), turns, state)));
    fill("history", `${state.history_s} s ago`);
    showHealth(state.snapshot);
  }
  showStatus(state.problem);
}

for (;;) {
  await new Promise(requestAnimationFrame); // which waits while the tab is hidden, and so frees the tap
  try {
    await showNextWindow();
  } catch {
    showStatus("The viewer does not answer. Start `edge-avloc view` again.");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
