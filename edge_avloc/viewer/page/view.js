// Asks for a window, shows it, and asks again. The page is live only for as long as answers keep coming.

import { byId, element, fill, message } from "./elements.js";
import { showPeople } from "./people.js";

const FRESH_MS = 2500; // from asking: the viewer answers within a second, even when it has nothing to show
const GIVE_UP_MS = 6000; // on a connection that has gone quiet, for a new one
const RETRY_MS = 1000;
const SILENT = "Nothing has come from the viewer for some seconds. The link to the robot is down, or too slow.";
const REFUSED = "The viewer does not answer. Check the link to the robot, or start `edge-avloc view` again.";

const key = new URLSearchParams(location.search).get("key") ?? "";
let expiry;

function showStatus(kind, words, messages) {
  document.body.className = kind;
  document.title = kind === "live" ? "edge-avloc" : `${words} · edge-avloc`;
  fill("status", words);
  fill("alerts", ...messages.map(message));
}

function showProblem(problem) {
  clearTimeout(expiry);
  showStatus("stale", "Not live", [problem]);
}

// Counted from the asking, so that an answer which was held up on the way is never taken for a fresh one.
function expireFrom(asked_ms) {
  clearTimeout(expiry);
  const silence = () => (document.hidden ? showStatus("stale", "Paused", []) : showProblem(SILENT));
  expiry = setTimeout(silence, asked_ms + FRESH_MS - performance.now());
}

function showFaults({ camera, microphones, warnings }) {
  const faults = Object.entries({ camera, microphones }).filter(([, state]) => ["lost", "degraded"].includes(state));
  const isShared = faults.length > 1 && camera === microphones;
  const words = isShared ? `both senses ${camera}` : faults.map((fault) => fault.join(" ")).join(", ");
  if (words) showStatus("fault", words[0].toUpperCase() + words.slice(1), warnings);
  else if (warnings.length) showStatus("warned", "Live, with a warning", warnings);
  else showStatus("live", "Live", []);
}

function showHealth({ health, compute_ms }) {
  const rows = [
    ["Camera", health.camera, health.camera],
    ["Microphones", health.microphones, health.microphones],
    ["Face detector", health.face_detector],
    ["Speech detector", health.speech_detector],
    ["Compute", `${compute_ms.toFixed(1)} ms`],
    ["Overruns", health.overruns],
  ].filter(([, value]) => value !== null);
  fill("health", ...rows.flatMap(([name, value, kind = ""]) => [element("dt", "", name), element("dd", kind, value)]));
}

// The style sheet gives each panel its box, and the viewer draws it at that size, so that text never shrinks.
async function showPanels(panels) {
  const figure = byId("figure");
  const names = panels.map((panel) => panel.name).join();
  if (figure.dataset.names !== names) {
    figure.dataset.names = names;
    const images = panels.map(({ name }) => Object.assign(new Image(), { alt: name }));
    figure.replaceChildren(...images.map((image) => element("div", "panel", image)));
  }
  const shown = panels.map(({ aspect, jpeg }, n) => {
    const box = figure.children[n];
    box.classList.toggle("picture", aspect !== null);
    box.style.aspectRatio = aspect ?? "";
    box.classList.toggle("unseen", !jpeg); // what it last showed is old
    if (!jpeg) return null;
    box.firstChild.src = `data:image/jpeg;base64,${jpeg}`;
    return box.firstChild.decode();
  });
  await Promise.all(shown);
}

function wish() {
  const margin = innerHeight / 4; // ready before it is scrolled to
  const sizes = [...byId("figure").children]
    .map((box) => [box.firstChild.alt, box.getBoundingClientRect()])
    .filter(([, { top, bottom }]) => bottom > -margin && top < innerHeight + margin)
    .map(([name, { width, height }]) => [name, [width, height]]);
  return JSON.stringify({ sizes: Object.fromEntries(sizes), zoom: devicePixelRatio });
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function showNextWindow() {
  const asked_ms = performance.now();
  const query = new URLSearchParams({ key, wish: wish() });
  const answer = await fetch(`state.json?${query}`, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const state = await answer.json();
  if (state.problem) {
    showProblem(state.problem);
    if (!answer.ok) await pause(RETRY_MS);
    return;
  }
  document.querySelector("main").hidden = false;
  await showPanels(state.panels);
  showPeople(state);
  showHealth(state.snapshot);
  if (performance.now() - asked_ms < FRESH_MS) showFaults(state.snapshot.health);
  expireFrom(asked_ms);
}

expireFrom(performance.now());
for (;;) {
  await new Promise(requestAnimationFrame); // which waits while the tab is hidden, and so frees the tap
  try {
    await showNextWindow();
  } catch (error) {
    showProblem(["TimeoutError", "AbortError"].includes(error.name) ? SILENT : REFUSED);
    await pause(RETRY_MS);
  }
}
