// Elements from data. A string only ever becomes a text node or an attribute's value, never markup.

export const $ = (selector) => document.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

/** `tag` may carry classes: "span.badge.red". Children that are null, false or "" are left out. */
export function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  return filled(document.createElement(name), classes.length ? { class: classes.join(" ") } : {}, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const address = (kind, name) => `#${new URLSearchParams({ [kind]: name })}`;
export const link = (kind, name) => filled(el("a"), { href: address(kind, name) }, [name]);

/** Links to the first few of `total` pods or nodes. */
export function links(kind, names, total = names.length) {
  const shown = names.slice(0, 5);
  const rest = total - shown.length;
  const more = rest > 0 && el("span.quiet", ` and ${rest.toLocaleString("en")} more`);
  return [shown.map((name, index) => [index > 0 && ", ", link(kind, name)]), more];
}

export function table(headings, rows) {
  const row = (tag, cells) => el("tr", cells.map((cell) => el(tag, cell)));
  return el("table", el("thead", row("th", headings)), el("tbody", rows.map((cells) => row("td", cells))));
}

export function bar(share) {
  const fill = el("i");
  fill.style.width = `${100 * Math.min(share, 1)}%`;
  return el("span.bar", fill);
}

export const notice = (tone, title, cause) => el(`p.notice.${tone}`, el("strong", `${title}.`), " ", cause);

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
