// Helpers that make elements, update the page and draw on canvases. A string only ever becomes a
// text node, so the name of a task or a job can never be taken for markup.

const PALETTE = [
  "#4c7ff0",
  "#20b2a0",
  "#9d6fe8",
  "#7cb342",
  "#38b6e8",
  "#5f62c9",
  "#d97cc4",
  "#2f8f62",
  "#b5a93c",
  "#b0719b",
];
const COLOUR_LIMIT = 10000; // with more categories than this, colours are given out afresh
const colours = new Map(); // by category

// ---- Making elements ----

export const find = (selector) => document.querySelector(selector);

/**
 * Makes an element. `selector` is its tag and its classes, such as "span.faint.cut", and the tag is
 * "div" if it is left out. Children that are `false` or "" are skipped.
 */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== false && child !== ""));
  return element;
}

export function withAttribute(element, name, value) {
  element.setAttribute(name, value);
  return element;
}

/** Makes an element whose text is cut short if it does not fit. Its tooltip has the whole text. */
export const truncated = (selector, text) =>
  withAttribute(make(`${selector}.cut`, text), "title", text);

/** Makes a badge. `tone` is a class that gives it a colour, such as "good" or "bad". */
export const pill = (tone, text) => make(`span.pill.${tone}`, text);

function makeColoured(selector, colour) {
  const element = make(selector);
  element.style.background = colour;
  return element;
}

export const swatch = (colour) => makeColoured("i.swatch", colour);

/** Each entry is [colour, name]. */
export const legend = (entries) =>
  entries.map(([colour, name]) => make("span.cut", swatch(colour), name));

/** Makes a bar whose full length stands for `whole`. Each segment is [colour, amount]. */
export function bar(whole, ...segments) {
  const parts = segments
    .filter(([, amount]) => amount > 0)
    .map(([colour, amount]) => {
      const part = makeColoured("i", colour);
      part.style.width = `${((100 * amount) / whole).toFixed(1)}%`;
      return part;
    });
  return make(".bar", parts);
}

/** A category is the name of a stage or a function. Each has the same colour all over the page. */
export function colourOf(category) {
  if (colours.size > COLOUR_LIMIT) colours.clear();
  if (!colours.has(category)) colours.set(category, PALETTE[colours.size % PALETTE.length]);
  return colours.get(category);
}

// ---- Updating in place, which keeps selections, scrolling and focus ----

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

/** Makes the children of `parent` equal to `children`, and changes only the nodes that differ. */
export function update(parent, children) {
  const oldChildren = [...parent.childNodes];
  children.forEach((fresh, index) => {
    const old = oldChildren[index];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old.nodeType === Node.TEXT_NODE) old.data = fresh.data;
    else {
      copyAttributes(old, fresh);
      update(old, [...fresh.childNodes]);
    }
  });
  for (const old of oldChildren.slice(children.length)) old.remove();
}

/** Puts `children` into a section's body or, if there are none, `emptyText`. */
export function fillSection(selector, children, emptyText) {
  update(find(`${selector} .body`), children.length ? children : [make("p.faint", emptyText)]);
}

// ---- Drawing ----

/** The pixels that a line of text takes on a canvas. */
export const LINE_HEIGHT = 13;

/** Returns the width that the longest of the workers' names takes on a canvas. */
export function widestName(canvas, workers) {
  const context = canvas.getContext("2d");
  return Math.max(...workers.map(({ name }) => context.measureText(name).width));
}

/**
 * Clears a canvas and sets its height. Returns a context that draws in CSS pixels, the width, and a
 * function that looks up the style sheet's colours: `theme("line")` is the value of `--line`.
 */
export function prepareCanvas(canvas, height) {
  const style = getComputedStyle(canvas);
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${style.fontFamily}`;
  context.textBaseline = "middle";
  const cache = {};
  const theme = (name) => (cache[name] ??= style.getPropertyValue(`--${name}`));
  return { context, width, theme };
}

/** Shortens text to about `room` pixels. It keeps the end, where workers' names tend to differ. */
export function fitText(context, text, room) {
  const letters = [...text];
  const width = context.measureText(text).width;
  if (width <= room) return text;
  const keptAtEachEnd = Math.floor((letters.length * room) / width / 2) - 1;
  return keptAtEachEnd > 0
    ? `${letters.slice(0, keptAtEachEnd).join("")}…${letters.slice(-keptAtEachEnd).join("")}`
    : "";
}

/**
 * Gives a canvas a tooltip. `describe(x, y)` returns the lines to show while the pointer is there,
 * or null for no tooltip. The first line is the title, and falsy lines are skipped.
 */
export function addTooltip(canvas, describe) {
  const tip = find("#tip");
  canvas.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
  canvas.addEventListener("pointermove", (event) => {
    const lines = describe(event.offsetX, event.offsetY)?.filter(Boolean);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map((line, index) => make(index ? ".faint" : "b", line)));
    const fitsBelow = event.clientY + 16 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tip.offsetHeight)}px`;
  });
}
