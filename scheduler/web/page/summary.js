// The row of tiles at the top of the page. The scheduler gives only totals, so a rate is found by
// comparing the latest overview with an earlier one.
import { find, make, prepareCanvas, update } from "./dom.js";
import {
  Activity,
  count,
  FAILED,
  percent,
  rate,
  SECOND,
  SUCCEEDED,
  size,
  speed,
  sum,
} from "./format.js";

const RATE_WINDOW = 2 * SECOND; // a rate is the average over at least this long
const TREND_LENGTH = 60; // how many refreshes a tile's small chart covers

/** The number of attempts that have run to their end. */
const endedIn = (amounts) => amounts[Activity.SUCCEEDED] + amounts[Activity.FAILED];

/** Each item is [number, words]. Gives text such as "2 on GPUs, 1 on CPUs", and skips zeros. */
const listOf = (...items) =>
  items
    .filter(([number]) => number > 0)
    .map(([number, words]) => `${rate(number)} ${words}`)
    .join(", ") || "none";

function drawTrend(canvas, values) {
  const height = 24;
  const { context, width, theme } = prepareCanvas(canvas, height);
  const top = Math.max(...values) || 1;
  const x = (index) => width * (1 - (values.length - 1 - index) / (TREND_LENGTH - 1));
  values.forEach((value, index) => {
    context.lineTo(x(index), 1 + (height - 2) * (1 - value / top));
  });
  context.strokeStyle = context.fillStyle = theme("accent");
  context.lineWidth = 1.3;
  context.stroke();
  context.lineTo(width, height);
  context.lineTo(x(0), height);
  context.globalAlpha = 0.15;
  context.fill();
}

export class Summary {
  reset() {
    this.readings = []; // the latest overviews, oldest first, which span RATE_WINDOW
    this.trends = []; // for each recent refresh, the values of all the tiles
  }

  add(overview) {
    const byId = new Map(overview.workers.map((worker) => [worker.id, worker]));
    this.readings.push({ overview, byId });
    while (this.readings.length > 2 && overview.now - this.readings[1].overview.now >= RATE_WINDOW)
      this.readings.shift();
    this.tiles = this.computeTiles(overview);
    if (this.readings.length > 1) this.trends.push(this.tiles.map((tile) => tile.value));
    this.trends = this.trends.slice(-TREND_LENGTH);
  }

  /** Returns by how much a total has grown each second. `totalIn(reading)` gives the total. */
  growth(totalIn) {
    const [first, last] = [this.readings[0], this.readings.at(-1)];
    const seconds = (last.overview.now - first.overview.now) / SECOND;
    return Math.max(0, (totalIn(last) - totalIn(first)) / seconds || 0);
  }

  /** The fraction of the time for which a worker has been busy. */
  loadOf({ id }) {
    return Math.min(1, this.growth(({ byId }) => byId.get(id)?.busy) / SECOND);
  }

  /** The cores that a GPU worker's CPU tasks have kept busy, on average. */
  coresOf({ id, cpus }) {
    return Math.min(cpus, this.growth(({ byId }) => byId.get(id)?.cpu_busy) / SECOND);
  }

  /** The attempts that a worker has ended each second. */
  rateOf({ id }) {
    return this.growth(({ byId }) => endedIn(byId.get(id)?.amounts ?? []));
  }

  computeTiles({ workers, outcomes, amounts, unfinished }) {
    const tile = (name, value, format, note) => ({ name, value, text: format(value), note });
    const memory = (tier) => sum(workers, (worker) => worker.memory[tier]);
    const gpus = workers.filter((worker) => worker.device !== "cpu").length;
    const notReady = workers.filter((worker) => worker.state !== "ready").length;
    const outside = memory("host") + memory("disk");
    const running = sum(workers, (worker) => worker.running.length);
    const cores = sum(workers, (worker) => this.coresOf(worker));
    return [
      tile(
        "Workers",
        workers.length,
        count,
        listOf([notReady, "not ready"], [gpus, "on GPUs"], [workers.length - gpus, "on CPUs"]),
      ),
      tile(
        "Busy",
        sum(workers, (worker) => this.loadOf(worker)) / (workers.length || 1),
        percent,
        cores > 0 ? `and ${rate(cores)} cores beside the GPUs` : "of the workers' time",
      ),
      tile(
        "Tasks a second",
        this.growth(({ overview }) => endedIn(overview.amounts)),
        rate,
        listOf([outcomes[SUCCEEDED], "succeeded"], [outcomes[FAILED], "failed"]),
      ),
      tile("Unfinished", unfinished, count, `${count(running)} running`),
      tile(
        "Transfers",
        this.growth(({ overview }) => overview.amounts[Activity.TRANSFER]),
        speed,
        `${size(amounts[Activity.TRANSFER])} in all`,
      ),
      tile(
        "Memory",
        memory("pool"),
        size,
        `of ${size(memory("limit"))}${outside ? `; ${size(outside)} outside` : ""}`,
      ),
    ];
  }

  show() {
    const row = find("#summary");
    update(
      row,
      this.tiles.map(({ name, text, note }) =>
        make(
          ".tile",
          make(".faint", name),
          make("b", text),
          make(".faint.cut", note),
          make("canvas"),
        ),
      ),
    );
    row.querySelectorAll("canvas").forEach((canvas, index) => {
      drawTrend(
        canvas,
        this.trends.map((values) => values[index]),
      );
    });
  }
}
