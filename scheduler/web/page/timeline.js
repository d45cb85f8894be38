// The timeline. The scheduler merges what would fall on one pixel into streaks, and after the first
// reading it sends only what is new, so the cost follows the size of the picture and not the tasks.
import {
  addTips,
  colourOf,
  find,
  fit,
  legend,
  make,
  prepare,
  update,
  withAttribute,
} from "./dom.js";
import { Activity, clock, count, duration, SECOND, size, speed } from "./format.js";
import { isPresent } from "./workers.js";

const WINDOWS = [10, 60, 600, 3600].map((seconds) => seconds * SECOND);
const NARROWEST_WINDOW = 20;
const STREAK_BUDGET = 40000; // for all workers' tasks together
const LEGEND_LIMIT = 10;
const AXIS_HEIGHT = 20;
const TICK_STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * SECOND),
];

// By activity. Attempts that succeed have the colour of their group.
const THEMES = [null, "bad", "stopped", "transfer", "spill", "spill", "reload"];
const WORDS = [
  "succeeded",
  "failed",
  "stopped",
  "Transfer",
  "Spill to host memory",
  "Spill to disk",
  "Reload",
];

const isAttempt = ({ activity }) => activity <= Activity.STOPPED;

/** Of the lanes that are free by then, takes the one that has been in use for longest. */
function takeLane(ends, start, end) {
  let lane = ends.length;
  ends.forEach((other, place) => {
    if (other <= start && !(ends[lane] >= other)) lane = place;
  });
  ends[lane] = end;
  return lane;
}

export class Timeline {
  /** `reload` is called when another stretch of time is wanted. */
  constructor(ask, reload) {
    this.ask = ask;
    this.reload = reload;
    this.window = WINDOWS[1];
    this.frozenAt = null;
    this.canvas = find("#timeline canvas");
    addTips(this.canvas, (x, y) => this.describe(x, y));
    this.listen();
  }

  get to() {
    return this.frozenAt ?? this.overview.now;
  }

  get from() {
    return this.to - this.window;
  }

  // ---- Loading ----

  reset() {
    this.reading = null;
  }

  async load(overview) {
    this.overview = overview;
    const columns = Math.min(this.canvas.clientWidth / 2, STREAK_BUDGET / overview.workers.length);
    const grain = this.window / columns;
    if (!(grain < 2 * this.reading?.grain && grain > this.reading.grain / 2)) this.reading = null;
    this.reading ??= { grain, cursor: 0, tracks: new Map() };
    const { reading, from } = this;
    const query = { from, grain: reading.grain, ...(this.frozenAt && { to: this.frozenAt }) };

    this.justEnded = new Set();
    for (let end = Infinity; reading.cursor < end && reading === this.reading; ) {
      const page = await this.ask("timeline", { ...query, cursor: reading.cursor });
      for (const streak of page.streaks) this.add(reading.tracks, streak);
      reading.cursor = page.cursor;
      reading.forgotten = page.forgotten;
      end = Math.min(end, page.count);
    }
    for (const [id, track] of reading.tracks) {
      track.streaks = track.streaks.filter((streak) => streak.end >= from);
      if (track.streaks.length === 0) reading.tracks.delete(id);
    }
    this.shown = reading;
  }

  add(tracks, [worker, activity, start, end, busy, number, group, task, bytes, source]) {
    if (!tracks.has(worker)) tracks.set(worker, { streaks: [], ends: [] });
    const { streaks, ends } = tracks.get(worker);
    const streak = { activity, start, end, busy, number, group, task, bytes, source };
    if (isAttempt(streak) && number === 1) {
      streak.lane = takeLane(ends, start, end);
      this.justEnded.add(`${worker} ${task}`);
    }
    streaks.push(streak);
  }

  /** What has ended on a worker, and what runs there now. */
  streaksOf(worker) {
    const { tracks, grain } = this.shown;
    const ends = [...(tracks.get(worker.id)?.ends ?? [])];
    const end = this.overview.now - (worker.state === "disconnected" ? worker.silence : 0);
    const running = (worker.running ?? [])
      .filter(
        ({ task, start }) => end - start > grain && !this.justEnded.has(`${worker.id} ${task}`),
      )
      .map((task) => ({
        ...task,
        activity: Activity.SUCCEEDED,
        isRunning: true,
        end,
        busy: end - task.start,
        number: 1,
        lane: takeLane(ends, task.start + grain, end),
      }));
    return [...worker.ids.flatMap((id) => tracks.get(id)?.streaks ?? []), ...running].filter(
      (streak) => streak.end >= this.from && streak.start <= this.to,
    );
  }

  // ---- Choosing what to see ----

  look(window, frozenAt) {
    this.window = Math.max(window, NARROWEST_WINDOW);
    this.frozenAt = frozenAt;
    this.reset();
    this.reload();
  }

  listen() {
    find("#timeline .controls").addEventListener("click", ({ target }) => {
      if (target.value === "pause") this.frozenAt = this.to;
      else if (target.value) this.look(Number(target.value), null);
      this.showControls();
    });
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
      if (this.xOf(to) - this.xOf(from) > 4) this.look(to - from, to);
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

  /** In a row, the tasks lie above a strip for transfers and one for spills. */
  bandOf(streak, lanes) {
    const { pitch } = this.layout;
    const [strip, gap] = pitch >= 24 ? [3, 1] : pitch >= 8 ? [1, 0] : [0, 0];
    const tasks = pitch - 2 * strip - (strip ? 1 + 4 * gap : 0);
    if (!isAttempt(streak) && !strip) return [pitch - 1, 1];
    if (!isAttempt(streak))
      return [tasks + gap + (streak.activity === Activity.TRANSFER ? 0 : strip + gap), strip];
    if (streak.number > 1) return [0, tasks];
    return [(streak.lane * tasks) / lanes, tasks / lanes - (tasks / lanes > 4 && lanes > 1)];
  }

  drawAxis(pen, theme) {
    const { left, width, height, from, to } = this.layout;
    const least = ((to - from) * (to - from < SECOND ? 130 : 100)) / (width - left);
    const step = TICK_STEPS.find((time) => time >= least) ?? TICK_STEPS.at(-1);
    pen.textAlign = "center";
    for (let time = Math.ceil(from / step) * step; time < to; time += step) {
      const x = Math.round(this.xOf(time));
      pen.fillStyle = theme("line");
      pen.fillRect(x, 0, 1, height + 3);
      pen.fillStyle = theme("faint");
      if (x < width - 40) pen.fillText(clock(time, step), x, height + 13);
    }
  }

  drawStreak(pen, theme, streak, top, lanes) {
    const [y, height] = this.bandOf(streak, lanes);
    const x = this.xOf(streak.start);
    const length = this.xOf(streak.end) - x;
    const density = Math.min(1, streak.busy / (streak.end - streak.start || 1));
    const hasSucceeded = streak.activity === Activity.SUCCEEDED;
    pen.fillStyle = hasSucceeded ? colourOf(streak.group) : theme(THEMES[streak.activity]);
    pen.globalAlpha = streak.isRunning ? 0.55 : hasSucceeded ? 0.45 + 0.55 * density : 1;
    if (streak.number > 1) {
      pen.fillRect(Math.round(x), top + y, Math.round(x + length) - Math.round(x) || 1, height);
    } else {
      pen.fillRect(x, top + y, Math.max(1, length > 4 ? length - 1 : length), height);
    }
    pen.globalAlpha = 1;
    if (length > 30 && height >= 13 && streak.number === 1) {
      pen.fillStyle = streak.isRunning ? theme("text") : "#fff";
      const fits = (text) => pen.measureText(text).width <= length - 10;
      const text = [streak.task, streak.group].find(fits) ?? "";
      pen.fillText(text, x + 5, top + y + height / 2 + 0.5);
    }
  }

  drawRow(pen, theme, { worker, streaks, lanes }, place) {
    const { left, width, pitch } = this.layout;
    const top = place * pitch;
    const [, height] = this.bandOf({ activity: Activity.SUCCEEDED, number: 2 });
    const tone = ["lost", "disconnected"].includes(worker.state) ? "bad" : "faint";
    if (place % Math.ceil(13 / pitch) === 0) {
      pen.textAlign = "right";
      pen.fillStyle = theme(tone);
      pen.fillText(fit(pen, worker.name, left - 8), left - 8, Math.max(6, top + height / 2));
    }
    pen.textAlign = "left";
    if (!isPresent(worker) || tone === "bad") {
      const x = this.xOf(worker.left_at ?? this.overview.now - worker.silence);
      pen.fillStyle = theme(tone);
      if (height >= 13 && width - x > 90) pen.fillText(worker.state, x + 7, top + height / 2);
      pen.globalAlpha = height >= 13 ? 0.12 : 0.6;
      pen.fillRect(x, top, width - x, height);
      pen.globalAlpha = 1;
    }
    for (const streak of streaks) this.drawStreak(pen, theme, streak, top, lanes);
  }

  drawForgotten(pen, theme) {
    const { left, height } = this.layout;
    const { forgotten } = this.shown;
    const starts = this.rows.map(({ streaks }) => streaks[0]?.start ?? Infinity);
    const x = this.xOf(Math.min(forgotten ?? this.overview.started_at, ...starts));
    pen.fillStyle = theme("well");
    pen.globalAlpha = 0.7;
    pen.fillRect(left, 0, x - left, height);
    pen.globalAlpha = 1;
    pen.fillStyle = theme("faint");
    pen.textAlign = "center";
    const text = forgotten ? "No longer kept" : "Before the scheduler started";
    if (x - left > 190) pen.fillText(text, (left + x) / 2, height / 2);
  }

  draw() {
    const { pen, theme } = prepare(this.canvas, this.layout.height + AXIS_HEIGHT);
    this.drawAxis(pen, theme);
    this.drawForgotten(pen, theme);
    this.rows.forEach((row, place) => {
      this.drawRow(pen, theme, row, place);
    });
    if (this.selection) {
      const [from, to] = this.selection.map((time) => this.xOf(time));
      pen.fillStyle = theme("text");
      pen.globalAlpha = 0.15;
      pen.fillRect(from, 0, to - from, this.layout.height);
    }
  }

  showLegend() {
    const [groups, activities] = [new Set(), new Set()];
    for (const { streaks } of this.rows) {
      for (const { activity, group } of streaks) {
        activities.add(activity === Activity.TO_DISK ? Activity.TO_HOST : activity);
        if (activity === Activity.SUCCEEDED && group) groups.add(group);
      }
    }
    const others = [...activities].filter((activity) => THEMES[activity]).sort();
    const entries = [
      ...[...groups]
        .slice(-LEGEND_LIMIT)
        .sort()
        .map((group) => [colourOf(group), group]),
      ...others.map((activity) => [
        `var(--${THEMES[activity]})`,
        WORDS[activity].toLowerCase().split(" ")[0],
      ]),
    ];
    update(find("#timeline .legend"), legend(entries));
  }

  show(roster) {
    if (this.selection || !this.shown) return; // the picture holds still under the pointer
    this.rows = roster.map((worker) => {
      const streaks = this.streaksOf(worker);
      const lanes = streaks.reduce((most, { lane }) => Math.max(most, lane + 1 || 1), 1);
      return { worker, streaks, lanes };
    });
    const measurer = this.canvas.getContext("2d");
    const widest = Math.max(30, ...roster.map(({ name }) => measurer.measureText(name).width));
    const pitch = Math.max(
      2,
      Math.min(32, Math.floor((roster.length > 40 ? 520 : 400) / roster.length)),
    );
    this.layout = {
      left: Math.min(Math.ceil(widest), 130) + 12,
      width: this.canvas.clientWidth,
      height: Math.max(pitch * roster.length, 32),
      pitch,
      from: this.from,
      to: this.to,
    };
    this.draw();
    this.showLegend();
    this.showControls();
  }

  // ---- Tips ----

  describeStreak(streak) {
    const { activity, number, busy, task, bytes, source } = streak;
    const time = duration(busy) + (number > 1 ? " in all" : "");
    if (isAttempt(streak)) {
      const outcome = streak.isRunning ? "running" : WORDS[activity];
      const title = number > 1 ? `${count(number)} tasks, the longest being ${task}` : task;
      return [title, `${outcome}: ${time}`];
    }
    const { workers, departed } = this.overview;
    const from = [...workers, ...departed].find(({ id }) => id === source)?.name ?? "a client";
    return [
      `${WORDS[activity]} of ${number > 1 ? `${count(number)} buffers` : task}`,
      `${size(bytes)}: ${time}, at ${speed((bytes * SECOND) / (busy || 1))}`,
      activity === Activity.TRANSFER && number === 1 && `from ${from}`,
    ];
  }

  describe(x, y) {
    const row = this.layout && !this.selection && this.rows[Math.floor(y / this.layout.pitch)];
    if (!row) return null;
    const distanceTo = (streak) => {
      const [top, height] = this.bandOf(streak, row.lanes);
      const within = y % this.layout.pitch;
      return (
        Math.max(0, this.xOf(streak.start) - x, x - this.xOf(streak.end)) +
        Math.max(0, top - within, within - top - height)
      );
    };
    const [nearest] = row.streaks
      .filter((streak) => distanceTo(streak) < 4)
      .sort((a, b) => distanceTo(a) - distanceTo(b));
    if (!nearest) return [row.worker.name, "Drag to zoom in"];
    return [
      ...this.describeStreak(nearest),
      `on ${row.worker.name}, at ${clock(nearest.start, 1e3)}`,
    ];
  }
}
