// The table of workers.
import { bar, cut, fill, find, legend, make, pill, update, withAttribute } from "./dom.js";
import { count, duration, percent, rate, SECOND, size } from "./format.js";

const TONES = {
  ready: "good",
  paused: "warning",
  draining: "warning",
  disconnected: "bad",
  lost: "bad",
  left: "faint",
};
const TIERS = [
  ["var(--accent)", "pool"],
  ["var(--spill)", "host"],
  ["var(--reload)", "disk"],
];
const LOST_SHOWN_FOR = 600 * SECOND;

const byName = new Intl.Collator("en", { numeric: true }).compare;

export const isPresent = (worker) => !worker.left_at;

/**
 * The workers to show, by name. One that has been restarted has the `ids` of all its lives. One
 * that has left is shown while it is on the timeline, which starts at `from`.
 */
export function rosterOf({ workers, departed, now }, filter, from) {
  const named = new Map();
  for (const worker of [...departed, ...workers]) {
    const ids = [...(named.get(worker.name)?.ids ?? []), worker.id];
    named.set(worker.name, { ...worker, ids });
  }
  const isRecent = ({ state, left_at }) =>
    left_at > from || (state === "lost" && left_at > now - LOST_SHOWN_FOR);
  const words = filter.toLowerCase().split(/\s+/);
  const matches = ({ name, host, device, state }) =>
    words.every((word) => `${name} ${host} ${device} ${state}`.toLowerCase().includes(word));
  return [...named.values()]
    .filter((worker) => (isPresent(worker) || isRecent(worker)) && matches(worker))
    .sort((a, b) => byName(a.name, b.name));
}

const gauge = (colour, part) =>
  make(".gauge", bar(1, [colour, part < 0.005 ? 0 : part]), make("span.right", percent(part)));

function gpuOf({ gpu }) {
  if (!gpu) return make("td");
  const cell = make("td", gpu.load === null ? "" : gauge("var(--good)", gpu.load / 100));
  return withAttribute(cell, "title", `All programs hold ${size(gpu.used)} of ${size(gpu.total)}`);
}

/** What has been spilled has a thinner bar below the pool's, on the same scale as far as it fits. */
function memoryOf({ memory }) {
  const [pool, ...spilled] = TIERS.map(([colour, tier]) => [colour, memory[tier]]);
  const spilledSize = memory.host + memory.disk;
  const cell = make(
    "td",
    make(
      ".gauge.wide",
      make(
        ".tiers",
        bar(memory.limit, pool),
        spilledSize > 0 && bar(Math.max(memory.limit, spilledSize), ...spilled),
      ),
      make("span", size(memory.pool), make("span.faint", ` / ${size(memory.limit)}`)),
    ),
  );
  const tiers = TIERS.map(([, tier]) => `${tier}: ${size(memory[tier])}`);
  return [
    withAttribute(cell, "title", tiers.join(", ")),
    ...[memory.host, memory.disk].map((bytes) => make("td.right", bytes ? size(bytes) : "")),
  ];
}

function rowsOf(worker, now, summary, hasGpus) {
  const row = make(
    "tr",
    withAttribute(
      make("td.cut", make("b", worker.name)),
      "title",
      `${worker.name} on ${worker.host}`,
    ),
    cut("td.faint", worker.device),
    make("td", pill(TONES[worker.state], worker.state)),
  );
  const wide = (kind, text) => withAttribute(make(kind, text), "colspan", 11);
  if (!isPresent(worker)) {
    const ago = Math.ceil((now - worker.left_at) / SECOND) * SECOND;
    row.append(wide("td.faint", `${duration(ago)} ago, from ${worker.host}`));
    return [row];
  }
  row.append(
    make("td", gauge("var(--accent)", summary.loadOf(worker))),
    ...(hasGpus ? [gpuOf(worker)] : []),
    make("td.right", rate(summary.rateOf(worker))),
    make("td.right", count(worker.assigned)),
    ...memoryOf(worker),
    make(
      worker.is_late ? "td.right.bad" : "td.right.faint",
      `${(worker.silence / SECOND).toFixed(1)} s`,
    ),
  );
  const trouble = [worker.reason, worker.problem].filter(Boolean).join("; ");
  return trouble ? [row, make("tr", wide("td.message.warning", trouble))] : [row];
}

const needsAttention = ({ state, problem, is_late }) =>
  Boolean(state !== "left" && (state !== "ready" || problem || is_late));

export function showWorkers({ now, workers }, roster, summary) {
  const hasGpus = roster.some((worker) => worker.gpu);
  const headings = make(
    "tr",
    ["Name", "Device", "State", "Busy", ...(hasGpus ? ["GPU load"] : [])].map((text) =>
      make("th", text),
    ),
    ["Tasks/s", "Assigned"].map((text) => make("th.right", text)),
    make("th", "Memory"),
    ["Host", "Disk", "Heard"].map((text) => make("th.right", text)),
  );
  const rows = [...roster]
    .sort((a, b) => needsAttention(b) - needsAttention(a))
    .flatMap((worker) => rowsOf(worker, now, summary, hasGpus));
  update(find("#workers .legend"), legend(TIERS));
  fill(
    "#workers",
    rows.length ? [make("table", make("thead", headings), make("tbody", rows))] : [],
    workers.length ? "No worker matches the filter." : "No worker has joined.",
  );
}
