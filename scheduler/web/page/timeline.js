// The Timeline section, which has a row for each worker. While a GPU worker has CPU tasks to show,
// they have a second row.
//
// The scheduler merges intervals that would fall on about one pixel into a *streak*, and after the
// first request it sends only what is new. So the cost depends on the size of the picture, and not
// on the number of tasks. Attempts that overlap in time are drawn in separate *lanes* of their row.
import {
  addTooltip,
  colourOf,
  find,
  fitText,
  LINE_HEIGHT,
  legend,
  make,
  prepareCanvas,
  update,
  widestName,
  withAttribute,
} from "./dom.js";
import { Activity, clock, count, duration, SECOND, size, speed } from "./format.js";
import { isPresent } from "./workers.js";

// The window is the stretch of time that is shown. The buttons offer these.
const WINDOWS = [10, 60, 600, 3600].map((seconds) => seconds * SECOND);
const NARROWEST_WINDOW = 20; // in microseconds
const STREAK_BUDGET = 40000; // about the most streaks of tasks that all the rows hold together
const LEGEND_LIMIT = 10; // the most categories in the legend

// In pixels
const AXIS_HEIGHT = 20;
const SHORTEST_ROW = 2;
const TALLEST_ROW = 32;
const NAME_WIDTH_LIMIT = 130;

// The times that may lie between two ticks of the axis.
const TICK_STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * SECOND),
];

// Both are indexed by activity. An attempt that succeeds has the colour of its category instead.
const COLOUR_NAMES = [null, "bad", "stopped", "transfer", "spill", "spill", "reload"];
const ACTIVITY_NAMES = [
  "succeeded",
  "failed",
  "stopped",
  "Transfer",
  "Spill to host memory",
  "Spill to disk",
  "Reload",
];

const isAttempt = ({ activity }) => activity <= Activity.STOPPED;

/**
 * Finds a lane for an attempt, and returns its index. `laneEnds` has the time at which each lane
 * becomes free, and is updated. Of the lanes that are free at `start`, the one that became free
 * last is taken. If none is free, a lane is added.
 */
function takeLane(laneEnds, start, end) {
  let lane = null;
  laneEnds.forEach((laneEnd, index) => {
    if (laneEnd <= start && (lane === null || laneEnd > laneEnds[lane])) lane = index;
  });
  lane ??= laneEnds.length;
  laneEnds[lane] = end;
  return lane;
}

/** The rows share a fixed height, which is somewhat larger if there are many of them. */
function rowHeightFor(rowCount) {
  const totalHeight = rowCount > 40 ? 520 : 400;
  return Math.max(SHORTEST_ROW, Math.min(TALLEST_ROW, Math.floor(totalHeight / rowCount)));
}

/** The height of a row's strips for transfers and spills, and of the gap above each. */
function stripsFor(rowHeight) {
  if (rowHeight >= 24) return { strip: 3, gap: 1 };
  return { strip: rowHeight >= 8 ? 1 : 0, gap: 0 };
}

/** Attempts that have succeeded are paler the more idle time there is between them. */
function opacityOf({ isRunning, activity, busy, start, end }) {
  if (isRunning) return 0.55;
  if (activity !== Activity.SUCCEEDED) return 1;
  const density = Math.min(1, busy / (end - start || 1));
  return 0.45 + 0.55 * density;
}

export class Timeline {
  /** The timeline calls `reload` when the user has chosen another stretch of time. */
  constructor(fetchView, reload) {
    this.fetchView = fetchView;
    this.reload = reload;
    this.window = WINDOWS[1];
    this.frozenAt = null; // the end of the window, unless that follows the present
    this.canvas = find("#timeline canvas");
    addTooltip(this.canvas, (x, y) => this.describe(x, y));
    this.addListeners();
  }

  get to() {
    return this.frozenAt ?? this.overview.now;
  }

  get from() {
    return this.to - this.window;
  }

  // ---- Loading ----

  reset() {
    // The streaks that have been fetched, for each worker's id, and the cursor to go on from.
    this.cache = null;
  }

  /** Fetches the streaks that are new, and forgets those that have left the window. */
  async load(overview) {
    this.overview = overview;
    const columns = Math.min(this.canvas.clientWidth / 2, STREAK_BUDGET / overview.workers.length);
    const grain = this.window / columns;
    // The cached streaks will do while their grain is within a factor of two of what is wanted.
    const isCacheUsable =
      this.cache && grain < 2 * this.cache.grain && grain > this.cache.grain / 2;
    if (!isCacheUsable) this.cache = { grain, cursor: 0, byWorker: new Map() };
    const { cache, from } = this;
    const query = { from, grain: cache.grain, ...(this.frozenAt && { to: this.frozenAt }) };

    // A task that the overview lists as running may have ended before these pages are read.
    this.justEnded = new Set();

    // Read up to where the timeline ended at the first page, unless the cache is reset meanwhile.
    for (let end = Infinity; cache.cursor < end && cache === this.cache; ) {
      const page = await this.fetchView("timeline", { ...query, cursor: cache.cursor });
      for (const streak of page.streaks) this.addStreak(cache.byWorker, streak);
      cache.cursor = page.cursor;
      cache.forgotten = page.forgotten;
      end = Math.min(end, page.count);
    }
    for (const [id, cached] of cache.byWorker) {
      cached.streaks = cached.streaks.filter((streak) => streak.end >= from);
      if (cached.streaks.length === 0) cache.byWorker.delete(id);
    }
    this.shownCache = cache;
  }

  addStreak(byWorker, fields) {
    const [worker, activity, start, end, busy, number, category, task, bytes, source, isCpu] =
      fields;
    if (!byWorker.has(worker)) byWorker.set(worker, { streaks: [], laneEnds: [], cpuLaneEnds: [] });
    const { streaks, laneEnds, cpuLaneEnds } = byWorker.get(worker);
    const streak = { activity, start, end, busy, number, category, task, bytes, source, isCpu };
    if (isAttempt(streak) && number === 1) {
      streak.lane = takeLane(isCpu ? cpuLaneEnds : laneEnds, start, end);
      this.justEnded.add(`${worker} ${task}`);
    }
    streaks.push(streak);
  }

  /** Returns a worker's streaks within the window, with one more for each task that is running. */
  streaksOf(worker) {
    const { byWorker, grain } = this.shownCache;
    const laneEnds = [...(byWorker.get(worker.id)?.laneEnds ?? [])];
    const cpuLaneEnds = [...(byWorker.get(worker.id)?.cpuLaneEnds ?? [])];
    const end = this.overview.now - (worker.state === "disconnected" ? worker.silence : 0);
    const running = (worker.running ?? [])
      .filter(
        ({ task, start }) => end - start > grain && !this.justEnded.has(`${worker.id} ${task}`),
      )
      .map(({ task, group: category, start, is_cpu_task: isCpu }) => ({
        task,
        category,
        start,
        isCpu,
        activity: Activity.SUCCEEDED,
        isRunning: true,
        end,
        busy: end - start,
        number: 1,
        lane: takeLane(isCpu ? cpuLaneEnds : laneEnds, start + grain, end),
      }));
    return [...worker.ids.flatMap((id) => byWorker.get(id)?.streaks ?? []), ...running].filter(
      (streak) => streak.end >= this.from && streak.start <= this.to,
    );
  }

  rowsOf(worker) {
    const rowOf = (name, streaks) => {
      const lanes = streaks.reduce((most, { lane }) => Math.max(most, (lane ?? 0) + 1), 1);
      return { worker, name, streaks, lanes };
    };
    const streaks = this.streaksOf(worker);
    const own = streaks.filter(({ isCpu }) => !isCpu);
    const onCores = streaks.filter(({ isCpu }) => isCpu);
    const row = rowOf(worker.name, own);
    return onCores.length ? [row, rowOf(`${worker.name} cores`, onCores)] : [row];
  }

  // ---- Choosing what to see ----

  setWindow(window, frozenAt) {
    this.window = Math.max(window, NARROWEST_WINDOW);
    this.frozenAt = frozenAt;
    this.reset();
    this.reload();
  }

  addListeners() {
    find("#timeline .controls").addEventListener("click", ({ target }) => {
      if (target.value === "pause") this.frozenAt = this.to;
      else if (target.value) this.setWindow(Number(target.value), null);
      this.showControls();
    });

    // Dragging selects a stretch of time, and letting go zooms in on it.
    this.canvas.addEventListener("pointerdown", (event) => {
      if (!this.layout) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.selection = Array(2).fill(this.timeAt(event.offsetX));
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (!this.selection) return;
      this.selection[1] = this.timeAt(event.offsetX);
      this.draw();
    });
    this.canvas.addEventListener("lostpointercapture", () => {
      const [from, to] = this.selection.sort((a, b) => a - b);
      this.selection = null;
      if (this.xOf(to) - this.xOf(from) > 4) this.setWindow(to - from, to);
    });
  }

  showControls() {
    const button = (text, value, isPressed) =>
      withAttribute(withAttribute(make("button", text), "value", value), "aria-pressed", isPressed);
    update(find("#timeline .controls"), [
      ...WINDOWS.map((time) =>
        button(duration(time), time, !this.frozenAt && time === this.window),
      ),
      this.frozenAt
        ? button("Resume", WINDOWS.find((time) => time >= this.window) ?? WINDOWS[1], true)
        : button("Pause", "pause", false),
    ]);
  }

  // ---- Drawing ----

  xOf(time) {
    const { left, width, from, to } = this.layout;
    return left + (width - left) * Math.min(1, Math.max(0, (time - from) / (to - from)));
  }

  timeAt(x) {
    const { left, width, from, to } = this.layout;
    return from + (to - from) * Math.min(1, Math.max(0, (x - left) / (width - left)));
  }

  /**
   * Returns [top, height] of a streak within its row. Attempts lie above a thin strip for
   * transfers, and another for spills and reloads. Merged attempts span all the lanes.
   */
  bandOf(streak, lanes) {
    const { rowHeight } = this.layout;
    const { strip, gap } = stripsFor(rowHeight);
    const attemptsHeight = rowHeight - 2 * strip - (strip ? 1 + 4 * gap : 0);
    if (!isAttempt(streak)) {
      if (!strip) return [rowHeight - 1, 1];
      const offset = streak.activity === Activity.TRANSFER ? 0 : strip + gap;
      return [attemptsHeight + gap + offset, strip];
    }
    if (streak.number > 1) return [0, attemptsHeight];
    const laneHeight = attemptsHeight / lanes;
    const laneGap = laneHeight > 4 && lanes > 1 ? 1 : 0;
    return [(streak.lane * attemptsHeight) / lanes, laneHeight - laneGap];
  }

  drawAxis(context, theme) {
    const { left, width, height, from, to } = this.layout;
    const labelWidth = to - from < SECOND ? 130 : 100; // in pixels; wider if it has decimals
    const smallestStep = ((to - from) * labelWidth) / (width - left);
    const step = TICK_STEPS.find((time) => time >= smallestStep) ?? TICK_STEPS.at(-1);
    context.textAlign = "center";
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      const x = Math.round(this.xOf(time));
      context.fillStyle = theme("line");
      context.fillRect(x, 0, 1, height + 3);
      context.fillStyle = theme("faint");
      if (x < width - 40) context.fillText(clock(time, step), x, height + 13);
    }
  }

  drawStreak(context, theme, streak, top, lanes) {
    const [y, height] = this.bandOf(streak, lanes);
    const x = this.xOf(streak.start);
    const length = this.xOf(streak.end) - x;
    const hasSucceeded = streak.activity === Activity.SUCCEEDED;
    context.fillStyle = hasSucceeded
      ? colourOf(streak.category)
      : theme(COLOUR_NAMES[streak.activity]);
    context.globalAlpha = opacityOf(streak);
    if (streak.number > 1) {
      context.fillRect(Math.round(x), top + y, Math.round(x + length) - Math.round(x) || 1, height);
    } else {
      context.fillRect(x, top + y, Math.max(1, length > 4 ? length - 1 : length), height);
    }
    context.globalAlpha = 1;
    if (length > 30 && height >= LINE_HEIGHT && streak.number === 1) {
      context.fillStyle = streak.isRunning ? theme("text") : "#fff";
      const fits = (text) => context.measureText(text).width <= length - 10;
      const text = [streak.task, streak.category].find(fits) ?? "";
      context.fillText(text, x + 5, top + y + height / 2 + 0.5);
    }
  }

  drawRow(context, theme, { worker, name, streaks, lanes }, index) {
    const { left, width, rowHeight } = this.layout;
    const top = index * rowHeight;
    const [, height] = this.bandOf({ activity: Activity.SUCCEEDED, number: 2 }); // all the lanes
    const tone = ["lost", "disconnected"].includes(worker.state) ? "bad" : "faint";
    if (index % Math.ceil(LINE_HEIGHT / rowHeight) === 0) {
      context.textAlign = "right";
      context.fillStyle = theme(tone);
      context.fillText(fitText(context, name, left - 8), left - 8, Math.max(6, top + height / 2));
    }
    context.textAlign = "left";
    if (!isPresent(worker) || tone === "bad") {
      // Shade the row from the time when the worker left or fell silent.
      const x = this.xOf(worker.left_at ?? this.overview.now - worker.silence);
      context.fillStyle = theme(tone);
      if (height >= LINE_HEIGHT && width - x > 90)
        context.fillText(worker.state, x + 7, top + height / 2);
      context.globalAlpha = height >= LINE_HEIGHT ? 0.12 : 0.6;
      context.fillRect(x, top, width - x, height);
      context.globalAlpha = 1;
    }
    for (const streak of streaks) this.drawStreak(context, theme, streak, top, lanes);
  }

  /** Shades the start of the window, if the scheduler has no record of that time. */
  drawForgotten(context, theme) {
    const { left, height } = this.layout;
    const { forgotten } = this.shownCache;
    const starts = this.rows.map(({ streaks }) => streaks[0]?.start ?? Infinity);
    const x = this.xOf(Math.min(forgotten ?? this.overview.started_at, ...starts));
    context.fillStyle = theme("well");
    context.globalAlpha = 0.7;
    context.fillRect(left, 0, x - left, height);
    context.globalAlpha = 1;
    context.fillStyle = theme("faint");
    context.textAlign = "center";
    const text = forgotten ? "No longer kept" : "Before the scheduler started";
    if (x - left > 190) context.fillText(text, (left + x) / 2, height / 2);
  }

  draw() {
    const { context, theme } = prepareCanvas(this.canvas, this.layout.height + AXIS_HEIGHT);
    this.drawAxis(context, theme);
    this.drawForgotten(context, theme);
    this.rows.forEach((row, index) => {
      this.drawRow(context, theme, row, index);
    });
    if (this.selection) {
      const [from, to] = this.selection.map((time) => this.xOf(time));
      context.fillStyle = theme("text");
      context.globalAlpha = 0.15;
      context.fillRect(from, 0, to - from, this.layout.height);
    }
  }

  showLegend() {
    const [categories, activities] = [new Set(), new Set()];
    for (const { streaks } of this.rows) {
      for (const { activity, category } of streaks) {
        activities.add(activity === Activity.TO_DISK ? Activity.TO_HOST : activity);
        if (activity === Activity.SUCCEEDED && category) categories.add(category);
      }
    }
    const others = [...activities].filter((activity) => COLOUR_NAMES[activity]).sort();
    const entries = [
      ...[...categories]
        .slice(-LEGEND_LIMIT)
        .sort()
        .map((category) => [colourOf(category), category]),
      ...others.map((activity) => [
        `var(--${COLOUR_NAMES[activity]})`,
        ACTIVITY_NAMES[activity].toLowerCase().split(" ")[0],
      ]),
    ];
    update(find("#timeline .legend"), legend(entries));
  }

  show(shownWorkers) {
    if (!this.shownCache) return;
    if (this.selection) return; // the picture must hold still while the user drags over it
    this.rows = shownWorkers.flatMap((worker) => this.rowsOf(worker));
    const widest = Math.max(30, widestName(this.canvas, this.rows));
    const rowHeight = rowHeightFor(this.rows.length);
    this.layout = {
      left: Math.min(Math.ceil(widest), NAME_WIDTH_LIMIT) + 12,
      width: this.canvas.clientWidth,
      height: Math.max(rowHeight * this.rows.length, TALLEST_ROW),
      rowHeight,
      from: this.from,
      to: this.to,
    };
    this.draw();
    this.showLegend();
    this.showControls();
  }

  // ---- Tooltips ----

  describeStreak(streak) {
    const { activity, number, busy, task, bytes, source } = streak;
    const time = duration(busy) + (number > 1 ? " in all" : "");
    if (isAttempt(streak)) {
      const outcome = streak.isRunning ? "running" : ACTIVITY_NAMES[activity];
      const title = number > 1 ? `${count(number)} tasks, the longest being ${task}` : task;
      return [title, `${outcome}: ${time}`];
    }
    const { workers, departed } = this.overview;
    const from = [...workers, ...departed].find(({ id }) => id === source)?.name ?? "a client";
    return [
      `${ACTIVITY_NAMES[activity]} of ${number > 1 ? `${count(number)} buffers` : task}`,
      `${size(bytes)}: ${time}, at ${speed((bytes * SECOND) / (busy || 1))}`,
      activity === Activity.TRANSFER && number === 1 && `from ${from}`,
    ];
  }

  /** Returns the tooltip's lines for the streak that is nearest to the pointer. */
  describe(x, y) {
    const row = this.layout && !this.selection && this.rows[Math.floor(y / this.layout.rowHeight)];
    if (!row) return null;
    const distanceTo = (streak) => {
      const [top, height] = this.bandOf(streak, row.lanes);
      const yInRow = y % this.layout.rowHeight;
      return (
        Math.max(0, this.xOf(streak.start) - x, x - this.xOf(streak.end)) +
        Math.max(0, top - yInRow, yInRow - top - height)
      );
    };
    const [nearest] = row.streaks
      .filter((streak) => distanceTo(streak) < 4)
      .sort((a, b) => distanceTo(a) - distanceTo(b));
    if (!nearest) return [row.name, "Drag to zoom in"];
    return [...this.describeStreak(nearest), `on ${row.name}, at ${clock(nearest.start, 1e3)}`];
  }
}
