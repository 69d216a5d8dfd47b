// Bindings, their latency and the pending pods over time.

import { Chart } from "../chart.js";
import { count, duration, rate } from "../format.js";
import { onOverview } from "../health.js";
import { toneOf } from "../states.js";

const rates = new Chart("rate", "Rate", { least: 2, format: rate });
const latencies = new Chart("latency", "Latency", { least: 0.01, format: duration });
const backlog = new Chart("backlog", "Backlog", { least: 2, format: count });

onOverview((overview) => {
  const { history, summary } = overview;
  rates.show(overview, [
    { name: "bindings/s", tone: "green", of: (sample) => sample.bindings },
    { name: "conflicts/s", tone: "red", of: (sample) => sample.conflicts },
  ]);
  latencies.show(overview, [
    { name: "median", tone: "blue", of: (sample) => sample.p50 },
    { name: "99th percentile", tone: "violet", of: (sample) => sample.p99 },
  ]);
  const seen = [...history, summary].flatMap(({ reasons }) => Object.keys(reasons));
  const series = [...new Set(["Queued", "Unschedulable", ...seen.sort()])].map((name) => (
    { name, tone: toneOf(name), of: ({ reasons }) => reasons[name] ?? 0 }
  ));
  backlog.show(overview, series, summary);
});

export default [rates.element, latencies.element, backlog.element];
