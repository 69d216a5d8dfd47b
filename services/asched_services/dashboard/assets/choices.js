// The view's choices. The query of the page's address is their only store, so a link or a reload gives the same view.

import { el, show } from "./dom.js";

const listeners = [];

export const choice = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** An empty value is the default, and stays out of the address. */
export function choose(values) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
  announce();
}

export function onChoice(names, listener) {
  const read = () => JSON.stringify(names.map(choice));
  let last = read();
  listeners.push(() => {
    const before = last;
    last = read();
    if (last !== before) listener();
  });
}

/** A field for the choice `name`. Typing in it also makes the choices in `besides`. */
export function searchField(name, label, besides = {}) {
  const field = el("input", { id: name, type: "search", placeholder: label, "aria-label": label, autocomplete: "off", maxlength: 320 });
  field.value = choice(name);
  field.addEventListener("input", () => choose({ [name]: field.value, ...besides }));
  onChoice([name], () => field.value === choice(name) || (field.value = choice(name)));
  return field;
}

/** A menu for the choice `name`. `offer` takes pairs of a value and its text, which follow that of the default. */
export function menu(name, label, defaultText, besides = {}) {
  const element = el("select", { id: name, "aria-label": label });
  let offered = [];
  function offer(options = offered) {
    offered = options;
    const texts = new Map([["", defaultText], ...options]);
    // What the address names stays chosen even if nothing has it now, or the menu would hide a filter that applies.
    if (!texts.has(choice(name))) texts.set(choice(name), choice(name));
    show(element, [...texts].map(([value, text]) => el("option", { value }, text)));
    if (element.value !== choice(name)) element.value = choice(name);
  }
  element.addEventListener("input", () => choose({ [name]: element.value, ...besides }));
  onChoice([name], offer);
  offer();
  return { element, offer };
}

/** A link that makes these choices, keeps the others, and scrolls to the element whose id is `panel`. */
export function choiceLink(panel, values, ...children) {
  return el("a", { href: `?${new URLSearchParams(values)}`, "data-panel": panel }, children);
}

function announce() {
  for (const listener of listeners) listener();
}

addEventListener("popstate", announce);
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-panel]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(Object.fromEntries(new URLSearchParams(link.search)));
  const panel = document.getElementById(link.dataset.panel);
  panel.focus({ preventScroll: true });
  panel.scrollIntoView({ block: "nearest" });
});
