// The Actors and Groups sections, each of which is shown only while it has something to list.
import { fillSection, find, make, pill, truncated } from "./dom.js";
import { count } from "./format.js";

const ROW_LIMIT = 100;
const TONES = { busy: "good", running: "good", idle: "good", dead: "bad" };

const stateCell = (state) => make("td", pill(TONES[state] ?? "warning", state));

const actorRow = (actor) =>
  make(
    "tr",
    make(
      "td.cut",
      make("b", actor.name),
      make("span.faint", actor.is_generator ? " generator" : ""),
    ),
    truncated("td", actor.published_as),
    stateCell(actor.state),
    truncated("td", actor.worker || actor.cause),
    make("td", count(actor.calls)),
    make("td", count(actor.restarts_left)),
  );

const groupRow = (group) =>
  make(
    "tr",
    make("td.cut", make("b", group.name)),
    stateCell(group.state),
    make("td", count(group.ranks)),
    truncated("td", group.workers.join(" ")),
  );

function showTable(selector, headings, items, rowOf) {
  find(selector).hidden = items.length === 0;
  const cells = headings.map((text) => make("th", text));
  const rows = items.slice(0, ROW_LIMIT).map(rowOf);
  const children = [make("table", make("thead", make("tr", cells)), make("tbody", rows))];
  if (items.length > ROW_LIMIT) {
    children.push(make("p.faint", `and ${count(items.length - ROW_LIMIT)} more`));
  }
  fillSection(selector, children, "");
}

export function showActors({ actors, groups }) {
  const headings = ["Actor", "Published as", "State", "Worker", "Calls", "Restarts left"];
  showTable("#actors", headings, actors, actorRow);
  showTable("#groups", ["Group", "State", "Ranks", "Workers"], groups, groupRow);
}
