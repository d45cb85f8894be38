// The figures at the top. Rates come of comparing the scheduler's totals with earlier ones.
import { find, make, prepare, update } from "./dom.js";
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

const AVERAGED = 2 * SECOND;
const TREND_LENGTH = 60;

const endedIn = (amounts) => amounts[Activity.SUCCEEDED] + amounts[Activity.FAILED];

/** "2 on GPUs, 1 on CPUs", without those of which there are none. */
const listOf = (...items) =>
  items
    .filter(([number]) => number > 0)
    .map(([number, words]) => `${rate(number)} ${words}`)
    .join(", ") || "none";

function drawTrend(canvas, values) {
  const height = 24;
  const { pen, width, theme } = prepare(canvas, height);
  const top = Math.max(...values) || 1;
  const x = (place) => width * (1 - (values.length - 1 - place) / (TREND_LENGTH - 1));
  values.forEach((value, place) => {
    pen.lineTo(x(place), 1 + (height - 2) * (1 - value / top));
  });
  pen.strokeStyle = pen.fillStyle = theme("accent");
  pen.lineWidth = 1.3;
  pen.stroke();
  pen.lineTo(width, height);
  pen.lineTo(x(0), height);
  pen.globalAlpha = 0.15;
  pen.fill();
}

export class Summary {
  reset() {
    this.readings = []; // the latest, back to one that is AVERAGED old
    this.trends = [];
  }

  add(overview) {
    const byId = new Map(overview.workers.map((worker) => [worker.id, worker]));
    this.readings.push({ overview, byId });
    while (this.readings.length > 2 && overview.now - this.readings[1].overview.now >= AVERAGED)
      this.readings.shift();
    this.tiles = this.measure(overview);
    if (this.readings.length > 1) this.trends.push(this.tiles.map((tile) => tile.value));
    this.trends = this.trends.slice(-TREND_LENGTH);
  }

  /** By how much a total has grown each second. `totalIn` gets a reading. */
  growth(totalIn) {
    const [first, last] = [this.readings[0], this.readings.at(-1)];
    const seconds = (last.overview.now - first.overview.now) / SECOND;
    return Math.max(0, (totalIn(last) - totalIn(first)) / seconds || 0);
  }

  loadOf({ id }) {
    return Math.min(1, this.growth(({ byId }) => byId.get(id)?.busy) / SECOND);
  }

  rateOf({ id }) {
    return this.growth(({ byId }) => endedIn(byId.get(id)?.amounts ?? []));
  }

  measure({ workers, outcomes, amounts, unfinished }) {
    const tile = (name, value, format, note) => ({ name, value, text: format(value), note });
    const memory = (tier) => sum(workers, (worker) => worker.memory[tier]);
    const gpus = workers.filter((worker) => worker.device !== "cpu").length;
    const troubled = workers.filter((worker) => worker.state !== "ready").length;
    const spilled = memory("host") + memory("disk");
    const running = sum(workers, (worker) => worker.running.length);
    return [
      tile(
        "Workers",
        workers.length,
        count,
        listOf([troubled, "not ready"], [gpus, "on GPUs"], [workers.length - gpus, "on CPUs"]),
      ),
      tile(
        "Busy",
        sum(workers, (worker) => this.loadOf(worker)) / (workers.length || 1),
        percent,
        "of the workers' time",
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
        `of ${size(memory("limit"))}${spilled ? `; ${size(spilled)} spilled` : ""}`,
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
    row.querySelectorAll("canvas").forEach((canvas, place) => {
      drawTrend(
        canvas,
        this.trends.map((values) => values[place]),
      );
    });
  }
}
