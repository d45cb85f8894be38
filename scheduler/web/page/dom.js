// Making and updating the page. Strings only ever become text nodes, so no name can be markup.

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
const COLOUR_LIMIT = 10000;
const colours = new Map();

export const find = (selector) => document.querySelector(selector);

/** `kind` is a tag and its classes: "span.faint.cut". Children that are false are left out. */
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child !== false && child !== ""));
  return element;
}

export function withAttribute(element, name, value) {
  element.setAttribute(name, value);
  return element;
}

/** Text that may be cut short, and is whole in its tool tip. */
export const cut = (kind, text) => withAttribute(make(`${kind}.cut`, text), "title", text);

export const pill = (tone, text) => make(`span.pill.${tone}`, text);

function filled(kind, colour) {
  const element = make(kind);
  element.style.background = colour;
  return element;
}

export const swatch = (colour) => filled("i.swatch", colour);

export const legend = (entries) =>
  entries.map(([colour, name]) => make("span.cut", swatch(colour), name));

/** `segments` are [colour, amount]. */
export function bar(whole, ...segments) {
  const parts = segments
    .filter(([, amount]) => amount > 0)
    .map(([colour, amount]) => {
      const part = filled("i", colour);
      part.style.width = `${((100 * amount) / whole).toFixed(1)}%`;
      return part;
    });
  return make(".bar", parts);
}

/** The same stage or function has the same colour everywhere. */
export function colourOf(group) {
  if (colours.size > COLOUR_LIMIT) colours.clear();
  if (!colours.has(group)) colours.set(group, PALETTE[colours.size % PALETTE.length]);
  return colours.get(group);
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

export function update(parent, children) {
  const olds = [...parent.childNodes];
  children.forEach((fresh, place) => {
    const old = olds[place];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old.nodeType === Node.TEXT_NODE) old.data = fresh.data;
    else {
      copyAttributes(old, fresh);
      update(old, [...fresh.childNodes]);
    }
  });
  for (const old of olds.slice(children.length)) old.remove();
}

/** Fills a section, or says that there is nothing to show. */
export function fill(selector, children, emptiness) {
  update(find(`${selector} .body`), children.length ? children : [make("p.faint", emptiness)]);
}

// ---- Drawing ----

/** Clears a canvas, and gives it a height. `theme("line")` is a colour of the style sheet. */
export function prepare(canvas, height) {
  const style = getComputedStyle(canvas);
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  const known = {};
  const theme = (name) => (known[name] ??= style.getPropertyValue(`--${name}`));
  return { pen, width, theme };
}

/** Shortens a name in its middle, since workers' names tend to differ at the end. */
export function fit(pen, text, room) {
  const letters = [...text];
  const size = pen.measureText(text).width;
  if (size <= room) return text;
  const kept = Math.floor((letters.length * room) / size / 2) - 1;
  return kept > 0 ? `${letters.slice(0, kept).join("")}…${letters.slice(-kept).join("")}` : "";
}

/** `describe(x, y)` gives the lines to show while the pointer is there, or nothing. */
export function addTips(canvas, describe) {
  const tip = find("#tip");
  canvas.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
  canvas.addEventListener("pointermove", (event) => {
    const lines = describe(event.offsetX, event.offsetY)?.filter(Boolean);
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map((line, place) => make(place ? ".faint" : "b", line)));
    const fitsBelow = event.clientY + 16 + tip.offsetHeight < innerHeight;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tip.offsetHeight)}px`;
  });
}
