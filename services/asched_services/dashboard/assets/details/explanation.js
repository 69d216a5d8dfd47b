// The report of `asched explain`. Its length does not grow with the cluster.

import { el, link, links, prose, records, table } from "../dom.js";
import { count, counted } from "../format.js";

export function explanation(report) {
  return [
    report.verdict === "Fits" && fits(report),
    report.nominated && el("p", "It is nominated to ", link("node", report.nominated), ", where pods were preempted for it."),
    recorded(report),
    report.feasible.length > 0 && scores(report),
    report.refused.length > 0 && [el("h3", "Nodes that refuse it"), report.refused.map(refusal)],
    report.nearMisses.length > 0 && nearMisses(report),
    preemption(report),
  ];
}

function fits({ node, feasibleCount, nodeCount }) {
  return el("p", `It fits on ${count(feasibleCount)} of ${counted(nodeCount, "node")} now, and would go to `, link("node", node), ".");
}

function recorded({ verdict, recorded }) {
  if (!recorded) return verdict === "Bound" && el("p", "It came with spec.nodeName, so asched did not choose its node.");
  const title = el("h3", "Why there, as recorded when it was decided");
  if (!recorded.ties) return [title, el("p", "It took the node where pods were preempted for it, which is not scored.")];
  const tie = recorded.ties > 1 ? `, tied with ${counted(recorded.ties - 1, "other node")}` : "";
  const rows = Object.entries(recorded.scores), total = rows.reduce((sum, [, score]) => sum + score, 0);
  return [title, el("p", `The node had the best total${tie}.`), table(["Plugin", "Score"], [...rows, ["Total", total]])];
}

function scores({ plugins, feasible: best }) {
  const rows = plugins.map((plugin, index) => [plugin, ...best.map((each) => each.scores[index])]);
  return [
    el("h3", "Best nodes, by weighted score"),
    table(["Plugin", ...best.map((each) => link("node", each.node))], [...rows, ["Total", ...best.map((each) => each.total)]]),
  ];
}

function refusal({ plugin, reason, detail, nodes, count: nodeCount, taints, pods, podCount }) {
  const tainted = Object.entries(taints).slice(0, 5).map(([taint, many]) => `${taint} on ${count(many)}`);
  return el(
    "div.cause.amber",
    el("p", el("strong", prose(`${counted(nodeCount, "node")}: ${reason.replace(/^node\(s\) /, "")}`)), " ", el("span.quiet", plugin)),
    detail && el("p", prose(detail)),
    tainted.length > 0 && el("p", "Taints: ", prose(tainted.join(", "))),
    pods.length > 0 && el("p", "In the way: ", links("pod", pods, podCount)),
    el("p", "Nodes: ", links("node", nodes, nodeCount)),
  );
}

function nearMisses({ nearMisses }) {
  const rows = nearMisses.map(({ node, changes }) => [link("node", node), changes.map((change) => el("p", prose(change)))]);
  return [el("h3", "Nearest misses"), records(["Node", "What would have to change"], rows)];
}

function preemption({ preemption, preemptionMessage }) {
  if (!preemption) {
    const why = preemptionMessage?.replace(/^preemption: /, "");
    return why && [el("h3", "Preemption cannot place it now"), el("p", prose(why))];
  }
  const rows = preemption.victims.map((each) => [link("pod", each.pod), each.priority, each.breaksBudget ? "yes" : "no"]);
  return [
    el("h3", `Preemption would evict ${counted(rows.length, "pod")} from `, link("node", preemption.node)),
    records(["Pod", "Priority", "Breaks a budget"], rows),
  ];
}
