// The Hosts section, which shows what tasks hold of each host's cores and RAM, and its spill disk.
import { bar, fillSection, find, make } from "./dom.js";
import { count, size } from "./format.js";

/** Makes a cell with a bar, and the two amounts as `format` writes them. */
function usageCell(colour, used, limit, format) {
  if (limit === 0) return make("td.faint", "none");
  const text = make("span", format(used), make("span.faint", ` / ${format(limit)}`));
  return make("td", make(".gauge.wide", bar(limit, [colour, used]), text));
}

const rowOf = (host) =>
  make(
    "tr",
    make("td.cut", make("b", host.name), make("span.faint", ` ${host.allocation}`)),
    make("td.right", count(host.worker_count)),
    usageCell("var(--accent)", host.held_cpus, host.cpus, count),
    usageCell("var(--spill)", host.held_memory, host.memory, size),
    usageCell("var(--reload)", host.disk, host.disk_limit, size),
  );

export function showHosts({ hosts }, shownWorkers) {
  const shownIndexes = new Set(shownWorkers.map((worker) => worker.host_index));
  const rows = hosts.filter((_, index) => shownIndexes.has(index)).map(rowOf);
  find("#hosts").hidden = rows.length === 0;
  const headings = make(
    "tr",
    make("th", "Host"),
    make("th.right", "Workers"),
    ["Cores held", "RAM held", "Spill disk"].map((text) => make("th", text)),
  );
  fillSection("#hosts", [make("table", make("thead", headings), make("tbody", rows))], "");
}
