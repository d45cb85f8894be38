// The dashboard's entry point. While the page is visible, it fetches the scheduler's overview once
// a second, and has each section of the page show its part.
import { showActors } from "./actors.js";
import { find, pill, update } from "./dom.js";
import { duration, SECOND } from "./format.js";
import { showGpus } from "./gpus.js";
import { showHosts } from "./hosts.js";
import { Links } from "./links.js";
import { showIncidents, showProgress, showWaiting } from "./progress.js";
import { Summary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { showWorkers, workersToShow } from "./workers.js";

const INTERVAL_MS = 1000;
const FIRST_INTERVAL_MS = 250; // short, since no rate can be shown until the second overview
const REQUEST_TIMEOUT_MS = 10000;

/** A request has failed. The message is for the user. */
class Unreachable extends Error {}

/** Returns the JSON of a view. The values of `query` are sent as whole numbers from 0 up. */
async function fetchView(path, query = {}) {
  const numbers = Object.entries(query).map(([key, value]) => [
    key,
    Math.max(0, Math.floor(value)),
  ]);
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(numbers)}`, {
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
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
const timeline = new Timeline(fetchView, () => queueRefresh());
const links = new Links(fetchView);
let overview; // the latest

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

  const shownWorkers = workersToShow(overview, find("#filter").value, timeline.from);
  summary.show(overview);
  showProgress(overview);
  showIncidents(overview);
  showWaiting(overview);
  showWorkers(overview, shownWorkers, summary);
  showActors(overview);
  showHosts(overview, shownWorkers);
  showGpus(shownWorkers);
  timeline.show(shownWorkers);
  links.show(shownWorkers);
}

async function refresh() {
  const fresh = await fetchView("overview");
  // If this is another scheduler than before, what the sections have gathered no longer applies.
  if (fresh.started_at !== overview?.started_at) {
    for (const section of [summary, timeline, links]) section.reset();
  }
  overview = fresh;
  summary.add(overview);
  await Promise.all([timeline.load(overview), links.load(overview)]);
  show();
}

// Each refresh waits for the one before it, so that an older answer never replaces a newer one.
let lastRefresh = Promise.resolve();

function queueRefresh() {
  lastRefresh = lastRefresh.then(refresh).then(
    () => find("main").classList.remove("stale"),
    (error) => {
      if (!(error instanceof Unreachable)) reportError(error);
      showHealth("bad", error.message);
      find("main").classList.add("stale");
    },
  );
  return lastRefresh;
}

function showIfLive() {
  if (!find("main.stale")) show();
}

find("#filter").addEventListener("input", showIfLive);
addEventListener("resize", showIfLive);

for (let pause = FIRST_INTERVAL_MS; ; pause = INTERVAL_MS) {
  if (!document.hidden || !overview) await queueRefresh();
  await new Promise((resolve) => setTimeout(resolve, pause));
}
