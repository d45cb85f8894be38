// The scheduler's numbers, and how people read them. Times are in microseconds.

export const SECOND = 1e6;

// Places in its lists of counts, as in proto/messages/limits.h and proto/messages/activity.h.
export const STATES = ["waiting", "running", "succeeded", "failed", "cancelled", "skipped"];
export const [WAITING, RUNNING, SUCCEEDED, FAILED, CANCELLED, SKIPPED] = STATES.keys();
export const Activity = {
  SUCCEEDED: 0,
  FAILED: 1,
  STOPPED: 2,
  TRANSFER: 3,
  TO_HOST: 4,
  TO_DISK: 5,
  RELOAD: 6,
};

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const sum = (items, amountOf = (item) => item) =>
  items.reduce((total, item) => total + amountOf(item), 0);

export const count = (number) => whole.format(number);
export const rate = (number) => brief.format(number < 10 ? number.toFixed(1) : Math.round(number));
export const percent = (part) => `${Math.round(100 * part)}%`;
export const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function scaled(number, step, units) {
  let place = 0;
  for (; number >= 1000 && place < units.length - 1; place++) number /= step;
  return `${Number(number.toFixed(number < 100 && place > 0 ? 1 : 0))} ${units[place]}`;
}

export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
export const speed = (bytes) => scaled(bytes, 1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);

export function duration(time) {
  const seconds = Math.round(time / SECOND);
  const pair = (large, unit, small, smallUnit) =>
    `${Math.floor(large)} ${unit}${small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : ""}`;
  if (seconds < 60) return scaled(time * 1000, 1000, ["ns", "µs", "ms", "s"]);
  if (seconds < 3600) return pair(seconds / 60, "min", seconds % 60, "s");
  if (seconds < 86400) return pair(seconds / 3600, "h", (seconds / 60) % 60, "min");
  return pair(seconds / 86400, "d", (seconds / 3600) % 24, "h");
}

/** The time of day, with as many digits as tell moments apart that lie `step` from each other. */
export function clock(date, step = SECOND) {
  const digits = Math.max(0, Math.ceil(-Math.log10(step / SECOND)));
  const fraction = String(Math.round(date) % SECOND).padStart(6, "0");
  const seconds = new Date(date / 1000).toTimeString().slice(0, 8);
  return digits ? `${seconds}.${fraction.slice(0, digits)}` : seconds;
}
