// Asks the scheduler for news once a second, while the page can be seen, and hands it on.
import { find, pill, update } from "./dom.js";
import { duration, SECOND } from "./format.js";
import { Links } from "./links.js";
import { showIncidents, showProgress, showWaiting } from "./progress.js";
import { Summary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { rosterOf, showWorkers } from "./workers.js";

const INTERVAL_MS = 1000;
const FIRST_INTERVAL_MS = 250; // rates need two readings
const PATIENCE_MS = 10000;

class Unreachable extends Error {}

async function ask(path, query = {}) {
  const numbers = Object.entries(query).map(([key, value]) => [
    key,
    Math.max(0, Math.floor(value)),
  ]);
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(numbers)}`, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (response.ok) return await response.json();
  } catch {
    throw new Unreachable("The scheduler does not answer");
  }
  throw new Unreachable(
    response.status === 403 ? "Another cluster has this port now" : `HTTP ${response.status}`,
  );
}

const summary = new Summary();
const timeline = new Timeline(ask, () => catchUp());
const links = new Links(ask);
let overview;

function showHealth(tone, text) {
  update(find("#health"), [pill(tone, text)]);
}

function show() {
  if (!overview) return;
  const { status, reason } = overview.health;
  if (status === "ok") showHealth("good", "Live");
  else if (status === "recovering") showHealth("warning", "Restarted; waiting for the workers");
  else showHealth("bad", `Refusing new work: ${reason}`);
  const age = Math.round((overview.now - overview.started_at) / SECOND) * SECOND;
  find("#about").textContent = `${overview.version} · up for ${duration(Math.max(age, SECOND))}`;

  const roster = rosterOf(overview, find("#filter").value, timeline.from);
  summary.show(overview);
  showProgress(overview);
  showIncidents(overview);
  showWaiting(overview);
  showWorkers(overview, roster, summary);
  timeline.show(roster);
  links.show(roster);
}

async function refresh() {
  const fresh = await ask("overview");
  if (fresh.started_at !== overview?.started_at) {
    for (const part of [summary, timeline, links]) part.reset();
  }
  overview = fresh;
  summary.add(overview);
  await Promise.all([timeline.load(overview), links.load(overview)]);
  show();
}

// One refresh runs at a time, so that answers are taken in their order.
let latest = Promise.resolve();

function catchUp() {
  latest = latest.then(refresh).then(
    () => find("main").classList.remove("stale"),
    (error) => {
      if (!(error instanceof Unreachable)) reportError(error);
      showHealth("bad", error.message);
      find("main").classList.add("stale");
    },
  );
  return latest;
}

const showIfLive = () => find("main.stale") || show();
find("#filter").addEventListener("input", showIfLive);
addEventListener("resize", showIfLive);

for (let pause = FIRST_INTERVAL_MS; ; pause = INTERVAL_MS) {
  if (!document.hidden || !overview) await catchUp();
  await new Promise((resolve) => setTimeout(resolve, pause));
}
