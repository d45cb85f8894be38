// What the numbers in the scheduler's views mean, and how they are written for people. Every
// duration is in microseconds, and every date in microseconds since 1970.

export const SECOND = 1e6;

// The indexes of a view's `counts` and `outcomes`, as in proto/messages/step_state.h.
export const STATES = ["waiting", "running", "succeeded", "failed", "cancelled", "skipped"];
export const [WAITING, RUNNING, SUCCEEDED, FAILED, CANCELLED, SKIPPED] = STATES.keys();

// The indexes of a view's `amounts`, and a streak's activity, as in proto/messages/activity.h.
export const Activity = {
  SUCCEEDED: 0,
  FAILED: 1,
  STOPPED: 2,
  TRANSFER: 3,
  TO_HOST: 4,
  TO_DISK: 5,
  RELOAD: 6,
};

const wholeFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compactFormat = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

export const sum = (items, amountOf = (item) => item) =>
  items.reduce((total, item) => total + amountOf(item), 0);

export const count = (number) => wholeFormat.format(number);
export const rate = (number) =>
  compactFormat.format(number < 10 ? number.toFixed(1) : Math.round(number));
export const percent = (part) => `${Math.round(100 * part)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Writes a number in the first unit that brings it below 1,000. Each is `step` times the last. */
function scaled(number, step, units) {
  let index = 0;
  for (; number >= 1000 && index < units.length - 1; index++) number /= step;
  return `${Number(number.toFixed(number < 100 && index > 0 ? 1 : 0))} ${units[index]}`;
}

export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
export const speed = (bytes) => scaled(bytes, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);

/** Gives text such as "250 ms" or "3 min 20 s". */
export function duration(time) {
  const seconds = Math.round(time / SECOND);
  const pair = (large, unit, small, smallUnit) =>
    `${Math.floor(large)} ${unit}${small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : ""}`;
  if (seconds < 60) return scaled(time * 1000, 1000, ["ns", "µs", "ms", "s"]);
  if (seconds < 3600) return pair(seconds / 60, "min", seconds % 60, "s");
  if (seconds < 86400) return pair(seconds / 3600, "h", (seconds / 60) % 60, "min");
  return pair(seconds / 86400, "d", (seconds / 3600) % 24, "h");
}

/** Writes the time of day, with enough decimals to tell apart two dates that differ by `step`. */
export function clock(date, step = SECOND) {
  const digits = Math.max(0, Math.ceil(-Math.log10(step / SECOND)));
  const fraction = String(Math.round(date) % SECOND).padStart(6, "0");
  const seconds = new Date(date / 1000).toTimeString().slice(0, 8);
  return digits ? `${seconds}.${fraction.slice(0, digits)}` : seconds;
}
