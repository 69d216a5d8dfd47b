// A chart of the overview's history. Each sample is a flat step over the seconds that it covers, and where no sample
// is, nothing is drawn: a line from one sample to the next would show values that were never measured.

import { el, panel, show, svg } from "./dom.js";
import { clamp, orDash, timeOfDay } from "./format.js";

const LEFT = 52, TOP = 8, BOTTOM = 22, RIGHT = 4;
const SPANS_S = [60, 120, 180, 240, 300];
const TICKS_S = [15, 30, 60, 120], TICK_ROOM = 72, HALF_LABEL = 24;
const KEYS = { ArrowLeft: 1, ArrowRight: -1, PageUp: 10, PageDown: -10, Home: Infinity, End: -Infinity };

/** The sample that ends now, if the last seconds were measured. */
export const latest = ({ history, now }) => history.findLast((sample) => sample.time === now);

export class Chart {
  element;
  #picture = svg("svg", { role: "application", tabindex: 0 });
  #legend = el("span.legend");
  #rule = el("div.rule", { hidden: "" });
  #tip = el("div.tip", { role: "status" });
  #title;
  #axis;
  #overview = null;
  #series = [];
  #span = SPANS_S[0];
  /** How many seconds before now the cursor is, or null. */
  #cursor = null;

  /** The axis reaches up to `least` or further, and `format` writes its values. */
  constructor(id, title, { least, format }) {
    this.#title = title;
    this.#axis = { least, format };
    this.element = panel(`#${id}.chart`, title, this.#legend, el("div.plot", this.#picture, this.#rule, this.#tip));
    new ResizeObserver(() => this.#draw()).observe(this.#picture);
    const on = (type, listener) => this.#picture.addEventListener(type, listener);
    on("pointermove", (event) => this.#point(this.#ageAt(event)));
    on("pointerdown", (event) => this.#point(this.#ageAt(event)));
    on("pointerleave", (event) => event.pointerType === "touch" || this.#point(null));
    on("focus", () => this.#point(this.#cursor ?? 0));
    on("blur", () => this.#point(null));
    on("keydown", (event) => {
      if (!(event.key in KEYS) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.#point(this.#cursor + KEYS[event.key]);
    });
  }

  /** Each series has a `name`, a `tone`, and `of(sample)`. The legend has their values in `current`. */
  show(overview, series, current = latest(overview)) {
    this.#overview = overview;
    this.#series = series;
    show(this.#legend, series.map((each) => el("span", this.#entry(each, current))));
    this.#draw();
  }

  #entry({ name, tone, of }, sample) {
    return [el(`i.${tone}`), name, " ", el("b", orDash(this.#axis.format, sample && of(sample)))];
  }

  get #plotWidth() {
    return this.#picture.clientWidth - LEFT - RIGHT;
  }

  #ageAt({ clientX }) {
    return (1 - (clientX - this.#picture.getBoundingClientRect().left - LEFT) / this.#plotWidth) * this.#span;
  }

  #draw() {
    if (!this.#overview) return;
    const { history, now, date } = this.#overview, { least, format } = this.#axis;
    const width = this.#plotWidth, height = this.#picture.clientHeight;
    const span = SPANS_S.find((seconds) => now - seconds <= (history[0]?.time ?? now)) ?? SPANS_S.at(-1);
    const peak = Math.max(0, ...this.#series.flatMap(({ of }) => history.map(of)));
    const top = roundUp(Math.max(peak, least));
    const x = (time) => +(LEFT + Math.max(1 - (now - time) / span, 0) * width).toFixed(1);
    const y = (value) => +(TOP + (1 - value / top) * (height - TOP - BOTTOM)).toFixed(1);

    this.#span = span;
    this.#picture.ariaLabel = `${this.#title} in the last ${span / 60} min, at most ${format(peak)}. Arrow keys move in time.`;
    show(
      this.#picture,
      [0, top / 2, top].map((value) => [
        svg("line", { x1: LEFT, x2: LEFT + width, y1: y(value), y2: y(value) }),
        svg("text", { x: LEFT - 7, y: y(value) + 4, "text-anchor": "end" }, format(value)),
      ]),
      ticks(date, span, width).map(([moment, text]) => {
        const at = x(now + moment - date);
        return [
          svg("line", { x1: at, x2: at, y1: TOP, y2: y(0) + 4 }),
          at + HALF_LABEL <= LEFT + width + RIGHT && svg("text", { class: "tick", x: at, y: height - 3 }, text),
        ];
      }),
      this.#series.toReversed().map(({ tone, of }) =>
        runs(history, of).map((run) => {
          const start = x(run[0].time - run[0].seconds);
          const curve = `M${start},${y(of(run[0]))}${run.map((sample) => `V${y(of(sample))}H${x(sample.time)}`).join("")}`;
          return [
            svg("path", { class: `area ${tone}`, d: `${curve}V${y(0)}H${start}Z` }),
            svg("path", { class: `curve ${tone}`, d: curve }),
          ];
        }),
      ),
    );
    this.#point(this.#cursor);
  }

  #point(age) {
    this.#cursor = age === null || !this.#overview ? null : clamp(age, 0, this.#span);
    this.#rule.hidden = this.#cursor === null;
    if (this.#cursor === null) return show(this.#tip);
    const { history, now, date } = this.#overview, time = now - this.#cursor;
    const sample = history.find((each) => each.time - each.seconds < time && time <= each.time);
    show(
      this.#tip,
      el("p", el("strong", timeOfDay(date - this.#cursor)), " ", !sample && el("span.quiet", "No data")),
      sample && this.#series.map((each) => el("p.legend", this.#entry(each, sample))),
    );
    const at = LEFT + (1 - this.#cursor / this.#span) * this.#plotWidth, room = this.#tip.offsetWidth + 10;
    this.#rule.style.left = `${at}px`;
    this.#tip.style.left = `${at >= room ? at - room : Math.min(at + 10, this.#picture.clientWidth - room)}px`;
  }
}

/** Round moments in the `span` up to `date`, each with its label. */
function ticks(date, span, width) {
  const step = TICKS_S.find((seconds) => (seconds / span) * width >= TICK_ROOM) ?? TICKS_S.at(-1);
  const found = [];
  for (let moment = Math.ceil((date - span) / step) * step; moment <= date; moment += step) {
    found.push([moment, step < 60 ? timeOfDay(moment) : timeOfDay(moment).slice(0, -3)]);
  }
  return found;
}

/** Stretches of samples that follow each other and have a value. */
function runs(history, of) {
  const found = [];
  let end = -Infinity;
  for (const sample of history.filter((sample) => of(sample) !== null)) {
    if (sample.time - sample.seconds > end + 0.01) found.push([]);
    found.at(-1).push(sample);
    end = sample.time;
  }
  return found;
}

/** To a number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value);
}
