// Elements from data. A string only ever becomes a text node or an attribute's value, never markup.

export const $ = (selector) => document.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** The first of `children` may be a plain object of attributes. */
function filled(element, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

/** `tag` may carry an id and classes: "span#health.badge.red". Children that are null, false or "" are left out. */
export function el(tag, ...children) {
  const [name, ...marks] = tag.split(/(?=[#.])/);
  const element = document.createElement(name);
  for (const mark of marks) {
    if (mark[0] === "#") element.id = mark.slice(1);
    else element.classList.add(mark.slice(1));
  }
  return filled(element, children);
}

export const svg = (tag, ...children) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), children);

/** A card of the page. `marks` are its id and classes, and `tools` go beside the title. */
export function panel(marks, title, tools, ...children) {
  return el(`section${marks}`, { "aria-label": title, tabindex: -1 }, el("header", el("h2", title), tools), children);
}

export const address = (kind, name) => `#${new URLSearchParams({ [kind]: name })}`;
export const link = (kind, name, text = name) => el("a.name", { href: address(kind, name) }, text);

export function open(kind, name) {
  if (name) location.hash = address(kind, name);
}

/** Links to the first few of `total` pods or nodes. */
export function links(kind, names, total = names.length) {
  const shown = names.slice(0, 5);
  const rest = total - shown.length;
  const more = rest > 0 && el("span.quiet", ` and ${rest.toLocaleString("en")} more`);
  return [shown.map((name, index) => [index > 0 && ", ", link(kind, name)]), more];
}

function grid(tag, headings, rows) {
  const cell = (cells) => (heading, index) => el("td", typeof heading === "string" ? { "data-heading": heading } : {}, cells[index]);
  const head = el("thead", el("tr", headings.map((heading) => el("th", heading))));
  return el("div.scrolls", el(tag, head, el("tbody", rows.map((cells) => el("tr", headings.map(cell(cells)))))));
}

/** A table whose columns are compared. On a phone it scrolls sideways. */
export const table = (headings, rows) => grid("table", headings, rows);

/** A table whose rows stand alone. On a phone each becomes a block under its first cell. */
export const records = (headings, rows) => grid("table.records", headings, rows);

export function bar(share) {
  const fill = el("i");
  fill.style.width = `${100 * Math.min(share, 1)}%`;
  return el("span.bar", fill);
}

/** Text in which a name such as "gpu-a-0" does not break at its hyphens. */
export const prose = (text) => text.split(/(?<!\S)(\S+-\S+)/).map((part, index) => (index % 2 ? el("span.name", part) : part));

export const notice = (tone, title, cause) => el(`p.notice.${tone}`, el("strong", `${title}.`), " ", prose(cause));

/** Changes only what differs, so that focus, selection and scrolling outlast a refresh. */
export function show(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.getAttribute("href");
  patch(parent, [...el("div", children).childNodes]);
  if (focused) [...parent.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

function patch(parent, wanted) {
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.cloneNode().isEqualNode(next.cloneNode())) patch(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
