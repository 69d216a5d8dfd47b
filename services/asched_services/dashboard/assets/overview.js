// The figures, the pending pods and the workers.

import { $, bar, el, links, show, table } from "./dom.js";
import { count, counted, duration, percent, rate } from "./format.js";

const TONES = new Map([["Queued", "blue"], ["Unschedulable", "amber"], ["Gated", "violet"]]);
const WITHOUT = {
  intake: "New pods are stored, but not read.",
  nodes: "Changes to nodes are stored, but not read.",
  binder: "No pod is bound.",
};

/** Titles and consequences. */
export function warnings({ leaders, summary }) {
  const absent = Object.entries(WITHOUT).filter(([service]) => !leaders[service]);
  return [
    ...absent.map(([service, consequence]) => [`No ${service} service is active`, consequence]),
    !summary.workers.length && ["No worker is running", "No pod is tried or explained."],
    !summary.accepting && ["The inbox is closed", "Too many pods are pending, so new ones are refused."],
  ].filter(Boolean);
}

export function showOverview(overview) {
  show($("#prefix"), `prefix ${overview.prefix}`);
  show($("#figures"), figures(overview));
  show($("#pending"), pending(overview.summary));
  show($("#workers"), workers(overview));
  show($("#leaders"), Object.entries(overview.leaders).map(leader));
}

const conflictShare = (work) => percent(work.conflicts / (work.proposed || 1));

function figures({ summary: { nodes, pods, queues, totals }, history }) {
  const last = history.at(-1);
  return [
    ["Nodes", count(nodes.total), `${count(nodes.total - nodes.ready)} not ready, ${count(nodes.cordoned)} cordoned`],
    ["Pods placed", count(pods.placed), `${count(pods.succeeded)} succeeded, ${count(pods.failed)} failed`],
    ["Pods pending", count(pods.pending), `${count(queues.unschedulable)} unschedulable`],
    ["Bindings a second", last ? rate(last.bindings) : "–", `${count(totals.work.bindings)} in all`],
    ["Median latency", duration(last?.p50 ?? null), "from intake to binding"],
    ["Conflicts", conflictShare(totals.work), `${count(totals.work.conflicts)} of ${count(totals.work.proposed)} proposed`],
  ].map(([title, figure, note]) => el("div", el("dt", title), el("dd.figure", figure), el("dd.quiet", note)));
}

function pending({ reasons, pending: groups }) {
  if (!groups.length) return el("p.empty", "No pod is waiting.");
  // Queued pods come and go by the second. Last, they do not push the others about.
  const order = ([a, many], [b, more]) => (a === "Queued") - (b === "Queued") || more - many;
  return Object.entries(reasons).sort(order).map(([reason, total]) => {
    const causes = groups.filter((group) => group.reason === reason);
    const rest = total - causes.reduce((sum, group) => sum + group.count, 0);
    return el(
      `div.${TONES.get(reason) ?? "red"}`,
      el("h3", reason, el("span.badge", counted(total, "pod"))),
      causes.map((group) => el("div.cause", el("p", group.message), el("p", links("pod", group.pods, group.count)))),
      rest > 0 && el("p.cause.quiet", `${counted(rest, "pod")} with rarer messages`),
    );
  });
}

function workers({ summary: { totals }, workerRates }) {
  const rows = Object.entries(totals.workers).sort(([a], [b]) => a.localeCompare(b)).map(([name, work]) => [
    name,
    bar(work.bindings / (totals.work.bindings || 1)),
    count(work.bindings),
    rate(workerRates[name] ?? 0),
    count(work.proposed),
    `${count(work.conflicts)} (${conflictShare(work)})`,
  ]);
  if (!rows.length) return el("p.empty", "No worker is running.");
  return table(["Worker", "Share of bindings", "Bindings", "A second", "Proposed", "Conflicts"], rows);
}

function leader([service, holder]) {
  const entry = el("span", el(holder ? "i.green" : "i.red"), service, !holder && " is away");
  entry.title = holder ?? "";
  return entry;
}
