// The row of headline figures.

import { latest } from "../chart.js";
import { choiceLink } from "../choices.js";
import { el, show } from "../dom.js";
import { count, duration, orDash, percent, rate } from "../format.js";
import { onOverview } from "../health.js";

const element = el("dl#figures");

function nodesIn(state, many, words) {
  const text = el("span.name", `${count(many)} ${words}`);
  return many ? choiceLink("nodes", { state, zone: "", find: "" }, text) : text;
}

onOverview((overview) => {
  const { nodes, pods, reasons, totals: { work } } = overview.summary;
  const last = latest(overview);
  const troubled = [nodesIn("NotReady", nodes.total - nodes.ready, "not ready"), ", ", nodesIn("SchedulingDisabled", nodes.cordoned, "cordoned")];
  const figures = [
    ["Nodes", count(nodes.total), troubled],
    ["Pods placed", count(pods.placed), `${count(pods.succeeded)} succeeded, ${count(pods.failed)} failed`],
    ["Pods pending", count(pods.pending), `${count(reasons.Unschedulable ?? 0)} unschedulable`],
    ["Bindings a second", orDash(rate, last?.bindings), `${count(work.bindings)} in all`],
    ["Median latency", orDash(duration, last?.p50), "from intake to binding"],
    ["Conflicts", percent(work.conflicts / (work.proposed || 1)), `${count(work.conflicts)} of ${count(work.proposed)} proposed`],
  ];
  show(element, figures.map(([title, figure, note]) => el("div", el("dt", title), el("dd.figure", figure), el("dd.quiet", note))));
});

export default element;
