// One cell a node, on a canvas. Its colours are read from the legend, so they follow the theme.

import { el, open, show } from "./dom.js";
import { clamp, resourceName } from "./format.js";
import { badges, statesOf } from "./states.js";

const STEPS = 10;
const HEIGHT = 400, LABEL = 24, SMALLEST = 5, LARGEST = 44;
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], PageUp: [-10, 0], PageDown: [10, 0] };

const colourOf = (element) => getComputedStyle(element).backgroundColor;
const sideOf = (size) => size - Math.ceil(size / 12);

export class HeatMap {
  #canvas = el("canvas", { tabindex: 0, role: "application", height: 0, "aria-label": "Heat map of nodes. Arrow keys move, and Enter opens a node." });
  #cursor = el("div#cursor", { hidden: "" });
  #tip = el("div#tip.tip", { role: "status" });
  element = el("div#map", this.#canvas, this.#cursor, this.#tip);
  legend = el(
    "footer.legend",
    el("span", "Requested: 0%", el("span#ramp", Array.from({ length: STEPS + 1 }, (_, step) => swatch(step / STEPS))), "100%"),
    el("span", el("i#not-ready"), "NotReady"),
    el("span", el("i#cordoned"), "SchedulingDisabled (cordoned)"),
    el("span", el("i#lacking"), "Has none"),
  );
  #bands = [];
  #shares = null;
  /** Each has its `y` and its `nodes`. */
  #rows = [];
  #size = 0;
  /** The name of the node under the cursor. */
  #current = null;

  constructor() {
    for (const type of ["resize", "themechange"]) addEventListener(type, () => this.#draw());
    const on = (type, listener) => this.#canvas.addEventListener(type, listener);
    on("pointermove", (event) => this.#point(this.#at(event)));
    on("pointerleave", () => this.#point(null));
    on("click", (event) => open("node", this.#at(event)));
    on("focus", () => this.#point(this.#find(this.#current) ? this.#current : this.#rows[0]?.nodes[0].name));
    on("blur", () => this.#hideCursor());
    on("keydown", (event) => this.#press(event));
  }

  /** Each band has a `label` and its `nodes`. `shares(node)` is how full one is, or negative if it has none. */
  show(bands, shares) {
    this.#bands = bands;
    this.#shares = shares;
    this.#draw();
  }

  #draw() {
    const width = this.#canvas.clientWidth;
    const { labels, height } = this.#layOut(this.#bands, width);
    const pen = this.#clear(width, height);
    for (const { y, label } of labels) pen.fillText(label, 0, y, width);

    const colours = (selector) => [...this.legend.querySelectorAll(selector)].map(colourOf);
    const ramp = colours("#ramp i"), [notReady, cordoned, lacking] = colours("#not-ready, #cordoned, #lacking");
    const size = this.#size, side = sideOf(size);
    for (const { y, nodes } of this.#rows) {
      nodes.forEach((node, column) => {
        const share = this.#shares(node), states = statesOf(node.state), x = column * size;
        // Only a node with nothing requested is coldest, and only a full one hottest.
        const heat = share < 0 ? lacking : ramp[share >= 1 ? STEPS : Math.ceil(share * (STEPS - 1))];
        const marks = [states.includes("NotReady") && notReady, states.includes("SchedulingDisabled") && cordoned].filter(Boolean);
        pen.fillStyle = marks[0] ?? heat;
        pen.fillRect(x, y, side, side);
        if (marks.length > 1) {
          pen.fillStyle = marks[1];
          pen.fillRect(x, y + Math.ceil(side / 2), side, Math.floor(side / 2));
        }
      });
    }
    if (!this.#cursor.hidden) this.#point(this.#current);
  }

  /** With the largest cells that fit. */
  #layOut(bands, width) {
    const columnsAt = (size) => Math.max(Math.floor(width / size), 1);
    const heightAt = (size) =>
      bands.reduce((sum, { label, nodes }) => sum + (label ? LABEL : 0) + Math.ceil(nodes.length / columnsAt(size)) * size, 0);
    let size = LARGEST, y = 0;
    while (size > SMALLEST && heightAt(size) > HEIGHT) size--;
    const labels = [], columns = columnsAt(size);
    this.#rows = [];
    this.#size = size;
    for (const { label, nodes } of bands) {
      if (label) labels.push({ y: (y += LABEL) - 7, label });
      for (let start = 0; start < nodes.length; start += columns, y += size) {
        this.#rows.push({ y, nodes: nodes.slice(start, start + columns) });
      }
    }
    return { labels, height: y };
  }

  #clear(width, height) {
    const canvas = this.#canvas, pen = canvas.getContext("2d"), { color, fontFamily } = getComputedStyle(canvas);
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.height = `${height}px`;
    pen.scale(devicePixelRatio, devicePixelRatio);
    return Object.assign(pen, { fillStyle: color, font: `12px ${fontFamily}` });
  }

  #at({ offsetX, offsetY }) {
    const row = this.#rows.find(({ y }) => y <= offsetY && offsetY < y + this.#size);
    return row?.nodes[Math.floor(offsetX / this.#size)]?.name;
  }

  /** The row and column, or null. */
  #find(name) {
    for (const [row, { nodes }] of this.#rows.entries()) {
      const column = nodes.findIndex((node) => node.name === name);
      if (column >= 0) return [row, column];
    }
    return null;
  }

  #press(event) {
    const rows = this.#rows, { key } = event;
    if (!rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
    if (key === "Enter" || key === " ") open("node", this.#current);
    else if (key === "Home") this.#point(rows[0].nodes[0].name);
    else if (key === "End") this.#point(rows.at(-1).nodes.at(-1).name);
    else if (key in MOVES) {
      const [row, column] = this.#find(this.#current) ?? [0, 0], [down, right] = MOVES[key];
      const { nodes } = rows[clamp(row + down, 0, rows.length - 1)];
      this.#point(nodes[clamp(column + right, 0, nodes.length - 1)].name);
    } else return;
    event.preventDefault();
  }

  #hideCursor() {
    this.#cursor.hidden = true;
    show(this.#tip);
    Object.assign(this.#tip.style, { left: 0, top: 0 });
  }

  #point(name) {
    const place = this.#find(name);
    if (!place) return this.#hideCursor();
    const [row, column] = place, size = this.#size, { y, nodes } = this.#rows[row], x = column * size;
    const side = `${sideOf(size)}px`, tip = this.#tip;
    this.#current = name;
    this.#cursor.hidden = false;
    Object.assign(this.#cursor.style, { left: `${x}px`, top: `${y}px`, width: side, height: side });
    show(tip, summary(nodes[column]));
    const left = clamp(x + size, 0, this.#canvas.clientWidth - tip.offsetWidth);
    Object.assign(tip.style, { left: `${left}px`, top: `${y + size + 8}px` });
  }
}

function swatch(share) {
  const [from, to, part] = share < 0.5 ? ["cold", "mild", 2 * share] : ["mild", "hot", 2 * share - 1];
  const element = el("i");
  element.style.background = `color-mix(in oklab, var(--${from}), var(--${to}) ${100 * part}%)`;
  return element;
}

function summary({ name, state, resources }) {
  return [
    el("p", el("strong", name), " ", badges(state)),
    Object.entries(resources).map(([resource, use]) =>
      el("p", el("span.quiet", resourceName(resource)), " ", el("span", use[2])),
    ),
  ];
}
