// Rate, latency and the queues over time.

import { $, el, show, svg } from "./dom.js";
import { count, duration, number, rate } from "./format.js";

const LEFT = 52, TOP = 8, BOTTOM = 20, RIGHT = 4;
const WINDOWS_S = [60, 120, 180, 240, 300];

const queue = (name, tone) => [name, tone, (sample) => sample.queues[name]];
const CHARTS = {
  rate: {
    least: 2,
    format: rate,
    series: [["bindings/s", "green", (sample) => sample.bindings], ["conflicts/s", "red", (sample) => sample.conflicts]],
  },
  latency: {
    least: 0.01,
    format: duration,
    series: [["median", "blue", (sample) => sample.p50], ["99th percentile", "violet", (sample) => sample.p99]],
  },
  queues: {
    least: 2,
    format: count,
    series: [queue("active", "blue"), queue("backoff", "red"), queue("unschedulable", "amber"), queue("gated", "violet")],
  },
};

export function showCharts({ history, now, summary }) {
  const latest = { bindings: 0, conflicts: 0, p50: null, p99: null, ...history.at(-1), queues: summary.queues };
  for (const [id, chart] of Object.entries(CHARTS)) {
    const keys = chart.series.map(([name, tone, of]) => el("span", el(`i.${tone}`), name, el("b", chart.format(of(latest)))));
    show($(`#${id} .legend`), keys);
    plot($(`#${id} svg`), chart, history, now);
  }
}

function plot(picture, { least, format, series }, history, now) {
  const { width, height } = picture.getBoundingClientRect();
  const span = WINDOWS_S.find((seconds) => now - seconds <= (history[0]?.time ?? now)) ?? WINDOWS_S.at(-1);
  const peak = Math.max(0, ...series.flatMap(([, , of]) => history.map(of)));
  const top = roundUp(Math.max(peak, least));
  const x = (time) => width - RIGHT - ((now - time) / span) * (width - LEFT - RIGHT);
  const y = (value) => TOP + (1 - value / top) * (height - TOP - BOTTOM);
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);

  picture.role = "img";
  picture.ariaLabel = `The last ${number(span / 60)} min. The highest value was ${format(peak)}.`;
  show(
    picture,
    [0, top / 2, top].map((value) => [
      svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
      label(format(value), LEFT - 7, y(value) + 4, "end"),
    ]),
    label(`${number(span / 60)} min ago`, LEFT, height - 3, "start"),
    label("now", width - RIGHT, height - 3, "end"),
    series.toReversed().map(([, tone, of]) =>
      runs(history, of).map((run) => {
        const start = Math.max(x(run[0].time - run[0].seconds), LEFT);
        const rest = run.map((sample) => `L${x(sample.time).toFixed(1)},${y(of(sample)).toFixed(1)}`);
        const curve = `M${start},${y(of(run[0]))}${rest.join("")}`;
        return [
          svg("path", { class: `area ${tone}`, d: `${curve}V${y(0)}H${start}Z` }),
          svg("path", { class: `curve ${tone}`, d: curve }),
        ];
      }),
    ),
  );
}

/** Stretches of samples that follow each other and have a value. Nothing is drawn for the time between them. */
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
