// The matrix of links. A large one comes a page at each refresh, once it has been read whole.
import { addTips, fill, find, fit, make, pill, prepare } from "./dom.js";
import { several, size, speed } from "./format.js";
import { isPresent } from "./workers.js";

const LARGEST_CELL = 46;
const SHADES = 12;
const RANGE = 30; // a speed that is so many times below the best gets the palest shade

function* inGroupsOf(length, numbers) {
  for (let at = 0; at < numbers.length; at += length) yield numbers.slice(at, at + length);
}

/** The cells share one unit, which suits the fastest. */
const unitFor = (best) => (best >= 1e9 ? [1e9, "GB/s"] : [1e6, "MB/s"]);

function figure(rate, best) {
  const number = rate / unitFor(best)[0];
  return number.toFixed(number < 1 ? 2 : number < 10 ? 1 : 0);
}

export class Links {
  constructor(ask) {
    this.ask = ask;
    this.canvas = find("#links canvas");
    addTips(this.canvas, (x, y) => this.describe(x, y));
  }

  reset() {
    this.rows = new Map(); // by a worker's id: the links that it has dialled, and what it has fetched
    this.cursor = 0;
  }

  async load({ workers }) {
    const ids = new Set(workers.map((worker) => worker.id));
    for (const id of this.rows.keys()) if (!ids.has(id)) this.rows.delete(id);
    const isFirst = this.rows.size === 0;
    do {
      const { rows, kinds, next } = await this.ask("links", { cursor: this.cursor });
      for (const row of rows) {
        const [dialled, fetched] = [new Map(), new Map()];
        for (const [to, kind] of inGroupsOf(2, row.dialled)) dialled.set(to, kinds[kind]);
        for (const [from, bytes, rate] of inGroupsOf(3, row.fetched))
          fetched.set(from, { bytes, rate });
        this.rows.set(row.id, { dialled, fetched });
      }
      this.cursor = next;
    } while (isFirst && this.cursor);
  }

  linkBetween(from, to) {
    const dialled = (a, b) => this.rows.get(a.id)?.dialled.get(b.id);
    return dialled(to, from) ?? dialled(from, to);
  }

  flowBetween(from, to) {
    return this.rows.get(to.id)?.fetched.get(from.id);
  }

  describe(x, y) {
    const { workers, left, top, cell } = this.layout ?? {};
    const [from, to] = [y - top, x - left].map((offset) => workers?.[Math.floor(offset / cell)]);
    if (!from || !to || from === to) return null;
    const [link, flow] = [this.linkBetween(from, to), this.flowBetween(from, to)];
    return [
      `${from.name} → ${to.name}`,
      flow ? `${speed(flow.rate)}; ${size(flow.bytes)} in all` : "Nothing has gone this way",
      link && `${link.transport}${link.is_slow ? ", a slow path" : ""}: ${link.detail}`,
    ];
  }

  drawNames(pen, theme) {
    const { workers, left, top, cell } = this.layout;
    const stride = Math.ceil(13 / cell);
    pen.fillStyle = theme("faint");
    pen.textAlign = "right";
    for (let place = 0; place < workers.length; place += stride) {
      const name = fit(pen, workers[place].name, left - 6);
      const middle = (place + 0.5) * cell;
      pen.fillText(name, left - 6, top + middle);
      pen.save();
      pen.translate(left + middle, top - 6);
      pen.textAlign = top < left ? "center" : "left";
      if (top >= left) pen.rotate(-Math.PI / 2);
      pen.fillText(name, 0, top < left ? -3 : 0);
      pen.restore();
    }
  }

  drawCell(pen, theme, x, y, link, flow, best) {
    const { cell } = this.layout;
    const side = cell - (cell > 20 ? 2 : cell > 5 ? 1 : 0);
    const strength = flow ? Math.max(0, 1 + Math.log(flow.rate / best) / Math.log(RANGE)) : 0;
    const shade = flow ? 0.25 + (0.65 * Math.round(strength * SHADES)) / SHADES : 0.12;
    pen.globalAlpha = link || flow ? shade : 1;
    pen.fillStyle = theme(link?.is_slow ? "spill" : link || flow ? "accent" : "well");
    pen.fillRect(x, y, side, side);
    pen.globalAlpha = 1;
    if (link?.is_slow && cell > 10) {
      const corner = Math.min(side / 3, 10);
      pen.fillStyle = theme("bad");
      pen.fill(new Path2D(`M${x + side} ${y}v${corner}l${-corner} ${-corner}z`));
    }
    if (cell < 30 || !link) return;
    const hasRoom = cell >= 40;
    pen.fillStyle = shade > 0.7 && !link.is_slow ? theme("card") : theme("text");
    if (flow) pen.fillText(figure(flow.rate, best), x + side / 2, y + side / 2 - (hasRoom ? 6 : 0));
    pen.globalAlpha = 0.7;
    if (hasRoom) pen.fillText(link.transport, x + side / 2, y + side / 2 + (flow ? 7 : 0));
    pen.globalAlpha = 1;
  }

  draw(workers) {
    const measurer = this.canvas.getContext("2d");
    const widest = Math.max(...workers.map(({ name }) => measurer.measureText(name).width));
    const left = Math.min(Math.ceil(widest), 84) + 10;
    const exact = Math.min((this.canvas.clientWidth - left) / workers.length, LARGEST_CELL);
    const cell = exact > 5 ? Math.floor(exact) : exact;
    const top = left - 8 <= cell ? Math.min(18, left - 1) : left;
    this.layout = { workers, left, top, cell };
    const { pen, theme } = prepare(this.canvas, Math.ceil(top + cell * workers.length));
    this.drawNames(pen, theme);

    let best = 1;
    for (const { fetched } of this.rows.values())
      for (const { rate } of fetched.values()) best = Math.max(best, rate);
    const unit = cell >= 30 && best > 1 ? `${unitFor(best)[1]}, ` : "";
    find("#links .heading span").textContent = `${unit}from a row to a column`;
    pen.textAlign = "center";
    if (cell <= 5) {
      pen.fillStyle = theme("well");
      pen.fillRect(left, top, cell * workers.length, cell * workers.length);
    }
    workers.forEach((from, row) => {
      workers.forEach((to, column) => {
        const [link, flow] = [this.linkBetween(from, to), this.flowBetween(from, to)];
        if (link || flow || (cell > 5 && from !== to))
          this.drawCell(pen, theme, left + column * cell, top + row * cell, link, flow, best);
      });
    });
  }

  /** One line for each kind of link, with the slow ones first. */
  list(workers) {
    const ids = new Set(workers.map((worker) => worker.id));
    const counts = new Map();
    for (const id of ids)
      for (const [to, kind] of this.rows.get(id)?.dialled ?? [])
        if (ids.has(to)) counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const alike = new Map(); // each page has its own records of the kinds
    for (const [kind, number] of counts) {
      const key = JSON.stringify(kind);
      alike.set(key, { ...kind, number: number + (alike.get(key)?.number ?? 0) });
    }
    return [...alike.values()]
      .sort((a, b) => b.is_slow - a.is_slow || b.number - a.number)
      .map(({ transport, detail, is_slow, number }) =>
        make(
          "p.message",
          is_slow ? pill("warning", `slow: ${transport}`) : pill("accent", transport),
          ` ${several(number, "link")} `,
          make("span.faint", detail),
        ),
      );
  }

  show(roster) {
    const workers = roster.filter(isPresent);
    if (workers.length > 1) this.draw(workers);
    else prepare(this.canvas, 0);
    fill(
      "#links",
      this.list(workers),
      "Two workers link up when one first needs the other's data.",
    );
  }
}
