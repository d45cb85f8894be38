// The Workers section, which is a table. This module also chooses the workers that the timeline and
// the matrix of links show.
import {
  bar,
  fillSection,
  find,
  legend,
  make,
  pill,
  truncated,
  update,
  withAttribute,
} from "./dom.js";
import { count, duration, percent, rate, SECOND, size } from "./format.js";

// The colour of each state's pill.
const TONES = {
  ready: "good",
  paused: "warning",
  draining: "warning",
  disconnected: "bad",
  lost: "bad",
  left: "faint",
};
// Each tier's colour, and its key in a worker's `memory`.
const TIERS = [
  ["var(--accent)", "pool"],
  ["var(--spill)", "host"],
  ["var(--reload)", "disk"],
];
const LOST_SHOWN_FOR = 600 * SECOND;
const MOST_COLUMNS = 11; // a cell that spans this many reaches the end of its row

const compareNames = new Intl.Collator("en", { numeric: true }).compare;

export const isPresent = (worker) => !worker.left_at;

/**
 * Returns the workers that match the filter, sorted by name. A worker that has been restarted
 * appears once, with all the `ids` that it has had. A worker that has left is included while the
 * timeline, which starts at `from`, still shows it. A lost worker is included for at least
 * LOST_SHOWN_FOR.
 */
export function workersToShow({ workers, departed, now }, filter, from) {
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
    .sort((a, b) => compareNames(a.name, b.name));
}

/** Makes a bar with a percentage beside it. The bar is empty if that rounds to 0%. */
export const gauge = (colour, fraction) =>
  make(
    ".gauge",
    bar(1, [colour, fraction < 0.005 ? 0 : fraction]),
    make("span.right", percent(fraction)),
  );

/**
 * Makes the cells for the pool, host memory and the disk. The last two also get a thin bar below
 * the pool's bar. The bars have the same scale, unless those two hold more than the pool can.
 */
function memoryCells({ memory }) {
  const [pool, ...outside] = TIERS.map(([colour, tier]) => [colour, memory[tier]]);
  const outsideSize = memory.host + memory.disk;
  const cell = make(
    "td",
    make(
      ".gauge.wide",
      make(
        ".tiers",
        bar(memory.limit, pool),
        outsideSize > 0 && bar(Math.max(memory.limit, outsideSize), ...outside),
      ),
      make("span", size(memory.pool), make("span.faint", ` / ${size(memory.limit)}`)),
    ),
  );
  const tiers = TIERS.map(([, tier]) => `${tier}: ${size(memory[tier])}`);
  return [
    withAttribute(cell, "title", tiers.join(", ")),
    make(
      "td.right",
      memory.host_limit > 0 && [
        size(memory.host),
        make("span.faint", ` / ${size(memory.host_limit)}`),
      ],
    ),
    make("td.right", memory.disk ? size(memory.disk) : ""),
  ];
}

/** Makes a worker's row, and a second row if there is a problem to describe. */
function rowsOf(worker, now, summary, showsCores) {
  const row = make(
    "tr",
    withAttribute(
      make("td.cut", make("b", worker.name)),
      "title",
      `${worker.name} on ${worker.host}`,
    ),
    truncated("td.faint", worker.device),
    make("td", pill(TONES[worker.state], worker.state)),
  );
  const wideCell = (selector, text) => withAttribute(make(selector, text), "colspan", MOST_COLUMNS);
  if (!isPresent(worker)) {
    const ago = Math.ceil((now - worker.left_at) / SECOND) * SECOND;
    row.append(wideCell("td.faint", `${duration(ago)} ago, from ${worker.host}`));
    return [row];
  }
  row.append(
    make("td", gauge("var(--accent)", summary.loadOf(worker))),
    ...(showsCores ? [make("td.right", worker.cpu_busy > 0 && rate(summary.coresOf(worker)))] : []),
    make("td.right", rate(summary.rateOf(worker))),
    make(
      "td.right",
      count(worker.assigned),
      worker.waiting > 0 && ` (${count(worker.waiting)} waiting)`,
    ),
    ...memoryCells(worker),
    make(
      worker.is_late ? "td.right.bad" : "td.right.faint",
      `${(worker.silence / SECOND).toFixed(1)} s`,
    ),
  );
  const trouble = [worker.reason, worker.problem].filter(Boolean).join("; ");
  return trouble ? [row, make("tr", wideCell("td.message.warning", trouble))] : [row];
}

const needsAttention = ({ state, problem, is_late }) =>
  Boolean(state !== "left" && (state !== "ready" || problem || is_late));

export function showWorkers({ now, workers }, shownWorkers, summary) {
  const showsCores = workers.some((worker) => worker.cpu_busy > 0);
  const headings = make(
    "tr",
    ["Name", "Device", "State", "Busy"].map((text) => make("th", text)),
    showsCores && make("th.right", "Cores"),
    ["Tasks/s", "Assigned"].map((text) => make("th.right", text)),
    make("th", "Memory"),
    ["Host", "Disk", "Heard"].map((text) => make("th.right", text)),
  );
  const rows = [...shownWorkers]
    .sort((a, b) => needsAttention(b) - needsAttention(a))
    .flatMap((worker) => rowsOf(worker, now, summary, showsCores));
  update(find("#workers .legend"), legend(TIERS));
  fillSection(
    "#workers",
    rows.length ? [make("table", make("thead", headings), make("tbody", rows))] : [],
    workers.length ? "No worker matches the filter." : "No worker has joined.",
  );
}
