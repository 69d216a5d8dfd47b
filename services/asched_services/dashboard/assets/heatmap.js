// One cell a node, on a canvas, in a band for each zone. Its colours are read from the legend, so they follow the theme.

import { $, address, el, show } from "./dom.js";
import { counted, percent, resourceName, shareOf, usage } from "./format.js";

const STEPS = 10, MOST_BANDS = 12;
const HEIGHT = 400, LABEL = 24, SMALLEST = 5, LARGEST = 44;
const COMMON = ["cpu", "memory", "pods"];
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], PageUp: [-10, 0], PageDown: [10, 0] };

const byName = new Intl.Collator("en", { numeric: true }).compare;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const colourOf = (element) => getComputedStyle(element).backgroundColor;
const sideOf = (size) => size - Math.ceil(size / 12);

export class HeatMap {
  #canvas = $("canvas");
  #nodes = null;
  /** Each has its `y` and its `nodes`. */
  #rows = [];
  #size = 0;
  /** The name of the node under the cursor. */
  #current = null;

  constructor() {
    $("#ramp").append(...Array.from({ length: STEPS + 1 }, (_, step) => swatch(step / STEPS)));
    for (const id of ["#resource", "#order", "#find"]) $(id).addEventListener("input", () => this.draw());
    $("#find").addEventListener("keydown", ({ key }) => key === "Enter" && open(this.#rows[0]?.nodes[0].name));
    addEventListener("resize", () => this.draw());
    const on = (type, listener) => this.#canvas.addEventListener(type, listener);
    on("pointermove", (event) => this.#point(this.#at(event)));
    on("pointerleave", () => this.#point(null));
    on("click", (event) => open(this.#at(event)));
    on("focus", () => this.#point(this.#find(this.#current) ? this.#current : this.#rows[0]?.nodes[0].name));
    on("blur", () => this.#hideCursor());
    on("keydown", (event) => this.#press(event));
  }

  show(nodes) {
    this.#nodes = nodes.sort((a, b) => byName(a.name, b.name));
    const others = new Set(nodes.flatMap((node) => Object.keys(node.resources))).difference(new Set(COMMON));
    const resources = [...COMMON, ...[...others].sort()];
    const chosen = $("#resource").value;
    show($("#resource"), resources.map((resource) => new Option(resourceName(resource), resource)));
    $("#resource").value = resources.includes(chosen) ? chosen : COMMON[0];
    this.draw();
  }

  draw() {
    if (!this.#nodes) return;
    const resource = $("#resource").value, wanted = $("#find").value.trim().toLowerCase();
    const share = (node) => (node.resources[resource] ? shareOf(node.resources[resource]) : -1);
    const nodes = this.#nodes.filter((node) => node.name.includes(wanted));
    if ($("#order").value === "share") nodes.sort((a, b) => share(b) - share(a));
    const none = wanted ? "No node has such a name" : "No nodes yet";
    show($("#fleet"), nodes.length ? describe(nodes, resource) : none);

    const bands = bandsOf(nodes), width = this.#canvas.clientWidth;
    const { labels, height } = this.#layOut(bands, width);
    const pen = this.#clear(width, height);
    for (const { y, zone, members } of labels) pen.fillText(`${zone} · ${describe(members, resource)}`, 0, y);

    const ramp = [...$("#ramp").children].map(colourOf), lacking = colourOf($("#lacking"));
    const marks = new Map([["Cordoned", colourOf($("#cordoned"))], ["Not ready", colourOf($("#not-ready"))]]);
    const size = this.#size, side = sideOf(size);
    for (const { y, nodes } of this.#rows) {
      nodes.forEach((node, column) => {
        // Only a node with nothing requested is coldest, and only a full one hottest.
        const step = share(node) >= 1 ? STEPS : Math.ceil(share(node) * (STEPS - 1));
        pen.fillStyle = marks.get(node.state) ?? (step < 0 ? lacking : ramp[step]);
        pen.fillRect(column * size, y, side, side);
      });
    }
    if (!$("#cursor").hidden) this.#point(this.#current);
  }

  /** With the largest cells that fit. */
  #layOut(bands, width) {
    const columnsAt = (size) => Math.max(Math.floor(width / size), 1);
    const heightAt = (size) =>
      bands.reduce((sum, [zone, nodes]) => sum + (zone ? LABEL : 0) + Math.ceil(nodes.length / columnsAt(size)) * size, 0);
    let size = LARGEST, y = 0;
    while (size > SMALLEST && heightAt(size) > HEIGHT) size--;
    const labels = [], columns = columnsAt(size);
    this.#rows = [];
    this.#size = size;
    for (const [zone, members] of bands) {
      if (zone) labels.push({ y: (y += LABEL) - 7, zone, members });
      for (let start = 0; start < members.length; start += columns, y += size) {
        this.#rows.push({ y, nodes: members.slice(start, start + columns) });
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
    if (key === "Enter" || key === " ") open(this.#current);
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
    $("#cursor").hidden = true;
    show($("#tip"));
    Object.assign($("#tip").style, { left: 0, top: 0 });
  }

  #point(name) {
    const place = this.#find(name);
    if (!place) return this.#hideCursor();
    const [row, column] = place, size = this.#size, { y, nodes } = this.#rows[row], x = column * size;
    const side = `${sideOf(size)}px`, tip = $("#tip");
    this.#current = name;
    $("#cursor").hidden = false;
    Object.assign($("#cursor").style, { left: `${x}px`, top: `${y}px`, width: side, height: side });
    show(tip, summary(nodes[column]));
    const left = clamp(x + size, 0, this.#canvas.clientWidth - tip.offsetWidth);
    Object.assign(tip.style, { left: `${left}px`, top: `${y + size + 8}px` });
  }
}

function open(name) {
  if (name) location.hash = address("node", name);
}

function swatch(share) {
  const [from, to, part] = share < 0.5 ? ["cold", "mild", 2 * share] : ["mild", "hot", 2 * share - 1];
  const element = el("i");
  element.style.background = `color-mix(in oklab, var(--${from}), var(--${to}) ${100 * part}%)`;
  return element;
}

/** Pairs of a zone and its nodes. With no zones or too many, there is one band, which has no name. */
function bandsOf(nodes) {
  const zones = Map.groupBy(nodes, (node) => node.zone);
  if (zones.size > MOST_BANDS || !nodes.some((node) => node.zone)) return [["", nodes]];
  return [...zones].sort(([a], [b]) => byName(a, b)).map(([zone, members]) => [zone || "No zone", members]);
}

function describe(nodes, resource) {
  const total = [0, 1].map((side) => nodes.reduce((sum, node) => sum + (node.resources[resource]?.[side] ?? 0), 0));
  const used = total[1] ? `${percent(shareOf(total))} requested` : "none on offer";
  return `${counted(nodes.length, "node")}, ${used}`;
}

function summary({ name, state, resources }) {
  return [
    el("p", el("strong", name), " ", el("span.quiet", state)),
    Object.entries(resources).map(([resource, pair]) =>
      el("p", el("span.quiet", resourceName(resource)), " ", el("span", usage(resource, pair))),
    ),
  ];
}
