// Three sections: the progress of jobs and clients, the tasks that wait, and the failures. The
// overview lists clients among its `jobs`. A client is an entry that has no `job` number.
import { bar, colourOf, fillSection, make, pill, swatch, truncated } from "./dom.js";
import {
  CANCELLED,
  clock,
  count,
  duration,
  FAILED,
  plural,
  RUNNING,
  SECOND,
  SKIPPED,
  STATES,
  SUCCEEDED,
  sum,
  WAITING,
} from "./format.js";

const unfinishedIn = (counts) => counts[WAITING] + counts[RUNNING];

/** `job` is a job's number, or falsy for a client. A job's `name` is optional. */
function titleOf(job, name) {
  if (!job) return `Client ${name}`;
  return name ? `Job ${job} · ${name}` : `Job ${job}`;
}

// ---- Jobs and clients ----

function statePill({ counts, is_connected }) {
  if (counts[RUNNING]) return pill("accent", "running");
  if (counts[WAITING]) return pill("warning", "waiting");
  if (is_connected) return pill("faint", "idle");
  if (counts[CANCELLED]) return pill("faint", "cancelled");
  return counts[FAILED] + counts[SKIPPED] ? pill("bad", "failed") : pill("good", "succeeded");
}

/** The time so far and, for a running job, an estimate of the time that is left. */
function timeOf({ job, counts, start, end }) {
  const elapsed = Math.max(0, end - start);
  const ended = counts[SUCCEEDED] + counts[FAILED];
  // A client gets no estimate, since it may submit more at any time, and may have been idle.
  if (!job || !ended || !counts[RUNNING]) return duration(elapsed);
  const left = Math.ceil(((elapsed / ended) * unfinishedIn(counts)) / SECOND) * SECOND;
  return `${duration(elapsed)} · about ${duration(left)} left`;
}

/** Makes the row for a job's stage, or for a client's function. */
function partRow({ name, counts }) {
  const colour = colourOf(name);
  const notes = [FAILED, RUNNING, CANCELLED, SKIPPED]
    .filter((state) => counts[state])
    .map((state) => `${count(counts[state])} ${STATES[state]}`);
  const label = truncated("span", name);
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
    truncated(counts[FAILED] ? "span.bad" : "span.faint", notes.join(", ")),
  );
}

/** An entry whose work is over and has all succeeded takes one line, unless it comes first. */
function jobEntry(job, index) {
  const total = sum(job.counts);
  const isBrief = index > 0 && job.counts[SUCCEEDED] === total && !job.is_connected;
  const hasHiddenParts = job.part_count > job.parts.length;
  return make(
    ".entry",
    make(
      ".line",
      truncated("b", titleOf(job.job, job.name)),
      statePill(job),
      make("span.faint.right", isBrief && `${plural(total, "task")} in `, timeOf(job)),
    ),
    !isBrief && job.parts.map(partRow),
    !isBrief &&
      hasHiddenParts &&
      partRow({ name: `all ${count(job.part_count)}`, counts: job.counts }),
  );
}

/** Unfinished entries come first, oldest first. Those that have ended follow, latest first. */
function compareJobs(a, b) {
  const [isAUnfinished, isBUnfinished] = [a, b].map((job) => unfinishedIn(job.counts) > 0);
  if (isAUnfinished !== isBUnfinished) return isAUnfinished ? -1 : 1;
  return isAUnfinished ? a.start - b.start : b.end - a.end;
}

export function showProgress({ jobs, jobs_left_out }) {
  const entries = [...jobs].sort(compareJobs).map(jobEntry);
  if (jobs_left_out) entries.push(make("p.entry.faint", `… and ${count(jobs_left_out)} more`));
  fillSection("#progress", entries, "Nothing has been submitted. Try: treadle run -- hostname");
}

// ---- Waiting ----

export function showWaiting({ waiting }) {
  const entries = waiting.map(({ job, owner, task, reason, count: number }) =>
    make(
      ".entry",
      make(
        ".line",
        truncated("b", task),
        number > 1 && pill("faint", `and ${count(number - 1)} more`),
        truncated("span.faint.right", job ? titleOf(job) : titleOf(job, owner)),
      ),
      make(".message", reason),
    ),
  );
  fillSection("#waiting", entries, "No task is waiting.");
}

// ---- Failures ----

function incidentEntry({ kind, date, job, owner, task, worker, message, count: number }) {
  const origin = task ? [titleOf(job, job ? "" : owner), worker && `on ${worker}`] : [];
  const facts = [...origin, number > 1 && `${plural(number, "time")} in all`].filter(Boolean);
  return make(
    ".entry",
    make(
      ".line",
      truncated("b", task || `Worker ${worker}`),
      pill(kind === "retried" ? "warning" : "bad", kind),
      truncated("span.faint", facts.join(", ")),
      make("span.faint.right", clock(date)),
    ),
    make(".message", message),
  );
}

export function showIncidents({ incidents }) {
  fillSection("#incidents", incidents.map(incidentEntry), "Nothing has failed.");
}
