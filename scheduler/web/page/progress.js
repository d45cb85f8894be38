// Jobs and clients: how far they are, what waits, and what has failed.
import { bar, colourOf, cut, fill, make, pill, swatch } from "./dom.js";
import {
  CANCELLED,
  clock,
  count,
  duration,
  FAILED,
  RUNNING,
  SECOND,
  SKIPPED,
  STATES,
  SUCCEEDED,
  several,
  sum,
  WAITING,
} from "./format.js";

const unfinishedIn = (counts) => counts[WAITING] + counts[RUNNING];

const titleOf = (job, name) => (job ? `Job ${job}${name ? ` · ${name}` : ""}` : `Client ${name}`);

function stateOf({ counts, is_connected }) {
  if (counts[RUNNING]) return pill("accent", "running");
  if (counts[WAITING]) return pill("warning", "waiting");
  if (is_connected) return pill("faint", "idle");
  if (counts[CANCELLED]) return pill("faint", "cancelled");
  return counts[FAILED] + counts[SKIPPED] ? pill("bad", "failed") : pill("good", "succeeded");
}

function timeOf({ job, counts, start, end }) {
  const elapsed = Math.max(0, end - start);
  const ended = counts[SUCCEEDED] + counts[FAILED];
  // A client may submit more at any time, and may have been idle.
  if (!job || !ended || !counts[RUNNING]) return duration(elapsed);
  const left = Math.ceil(((elapsed / ended) * unfinishedIn(counts)) / SECOND) * SECOND;
  return `${duration(elapsed)} · about ${duration(left)} left`;
}

function part({ name, counts }) {
  const colour = colourOf(name);
  const notes = [FAILED, RUNNING, CANCELLED, SKIPPED]
    .filter((state) => counts[state])
    .map((state) => `${count(counts[state])} ${STATES[state]}`);
  const label = cut("span", name);
  label.prepend(swatch(colour));
  return make(
    ".part",
    label,
    bar(
      sum(counts),
      [colour, counts[SUCCEEDED]],
      ["var(--bad)", counts[FAILED]],
      ["var(--stopped)", counts[CANCELLED] + counts[SKIPPED]],
      [`${colour}66`, counts[RUNNING]],
    ),
    make("span.right", count(counts[SUCCEEDED]), make("span.faint", ` / ${count(sum(counts))}`)),
    cut(counts[FAILED] ? "span.bad" : "span.faint", notes.join(", ")),
  );
}

/** One that is over and has gone well takes a single line, unless it is at the top. */
function entry(job, place) {
  const total = sum(job.counts);
  const isBrief = place > 0 && job.counts[SUCCEEDED] === total && !job.is_connected;
  const isLeftOut = job.part_count > job.parts.length;
  return make(
    ".entry",
    make(
      ".line",
      cut("b", titleOf(job.job, job.name)),
      stateOf(job),
      make("span.faint.right", isBrief && `${several(total, "task")} in `, timeOf(job)),
    ),
    !isBrief && job.parts.map(part),
    !isBrief && isLeftOut && part({ name: `all ${count(job.part_count)}`, counts: job.counts }),
  );
}

/** What is unfinished comes first, oldest first; then what has ended, latest first. */
function inOrder(a, b) {
  const [isA, isB] = [a, b].map((job) => unfinishedIn(job.counts) > 0);
  return isB - isA || (isA ? a.start - b.start : b.end - a.end);
}

export function showProgress({ jobs, jobs_left_out }) {
  const entries = [...jobs].sort(inOrder).map(entry);
  if (jobs_left_out) entries.push(make("p.entry.faint", `… and ${count(jobs_left_out)} more`));
  fill("#progress", entries, "Nothing has been submitted. Try: treadle run -- hostname");
}

export function showWaiting({ waiting }) {
  const entries = waiting.map(({ job, owner, task, reason, count: number }) =>
    make(
      ".entry",
      make(
        ".line",
        cut("b", task),
        number > 1 && pill("faint", `and ${count(number - 1)} more`),
        cut("span.faint.right", job ? titleOf(job) : titleOf(job, owner)),
      ),
      make(".message", reason),
    ),
  );
  fill("#waiting", entries, "No task is waiting.");
}

function incident({ kind, date, job, owner, task, worker, message, count: number }) {
  const place = task ? [titleOf(job, job ? "" : owner), worker && `on ${worker}`] : [];
  const facts = [...place, number > 1 && `${several(number, "time")} in all`].filter(Boolean);
  return make(
    ".entry",
    make(
      ".line",
      cut("b", task || `Worker ${worker}`),
      pill(kind === "retried" ? "warning" : "bad", kind),
      cut("span.faint", facts.join(", ")),
      make("span.faint.right", clock(date)),
    ),
    make(".message", message),
  );
}

export function showIncidents({ incidents }) {
  fill("#incidents", incidents.map(incident), "Nothing has failed.");
}
