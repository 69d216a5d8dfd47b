// The report of `asched explain`. Its length does not grow with the cluster.

import { el, link, links, prose, records, table } from "../dom.js";
import { count, counted, duration, resourceName } from "../format.js";

const MOST_VICTIMS = 100;

export function explanation(report) {
  return [
    report.verdict === "Fits" && fits(report),
    report.placeInLine && place(report),
    report.gang?.nodeCount > 0 && gangNodes(report.gang),
    report.held && held(report),
    !report.held && report.nominated && el("p", "It is nominated to ", link("node", report.nominated), ", where pods were preempted for it."),
    report.gpus && gpus(report),
    report.queues.length > 0 && queues(report),
    recorded(report),
    report.feasible.length > 0 && scores(report),
    report.refused.length > 0 && [el("h3", "Nodes that refuse ", judged(report)), report.refused.map(refusal)],
    report.nearMisses.length > 0 && nearMisses(report),
    preemption(report),
  ];
}

function fits({ node, feasibleCount, nodeCount }) {
  return el("p", `It fits on ${count(feasibleCount)} of ${counted(nodeCount, "node")} now, and would go to `, link("node", node), ".");
}

function place({ placeInLine, gang, queues }) {
  const among = queues.length ? ` in queue ${queues[0].name}` : "";
  return el("p", prose(`${gang ? "Its gang" : "It"} is number ${count(placeInLine)} in the line of the pods that wait for room${among}.`));
}

function gangNodes({ nodes, nodeCount, next }) {
  return el("p", next ? "After the evictions, its gang would go to " : "Its gang would go to ", links("node", nodes, nodeCount), ".");
}

function held({ held: { nodes, startsInSeconds, lapsesInSeconds }, gang }) {
  const start = startsInSeconds === null
    ? `A pod in its way has no deadline. Unless room frees within ${duration(lapsesInSeconds)}, the reservation moves or lapses.`
    : `It is expected to start within ${duration(startsInSeconds)}.`;
  return el("p", `Room is held for ${gang ? "its gang" : "it"} on `, links("node", nodes), `. ${start}`);
}

function gpus({ gpus: { devices }, verdict }) {
  const verb = { Fits: "would get", Finished: "had" }[verdict] ?? "has";
  return Object.entries(devices).map(([resource, names]) => el("p", `It ${verb} ${resource} ${names.join(", ")}.`));
}

function queues({ queues }) {
  const rows = queues.flatMap(({ name, used, share, quota, limit }) =>
    Object.keys(used).map((each) => [
      el("span.name", name), el("span.name", resourceName(each)), used[each], share[each], quota[each] ?? "–", limit[each] ?? "–",
    ]),
  );
  const title = queues.length > 1 ? "Its queue, and those above it" : "Its queue";
  return [el("h3", title), records(["Queue", "Resource", "Used", "Share", "Quota", "Limit"], rows)];
}

/** Where a gang does not fit, the nodes are those of its next member. */
function judged({ gang }) {
  return gang?.next ? [link("pod", gang.next), gang.fit > 0 && `, beside the ${counted(gang.fit, "member")} that would fit`] : "it";
}

function recorded({ verdict, recorded }) {
  if (!recorded) return verdict === "Bound" && el("p", "It came with spec.nodeName, so asched did not choose its node.");
  const title = el("h3", "Why there, as recorded when it was decided");
  if (!recorded.ties) return [title, el("p", "It took the node on which room was held for it, which is not scored.")];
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
  const { victims } = preemption;
  const rows = victims.slice(0, MOST_VICTIMS).map((each) => [
    link("pod", each.pod), link("node", each.node), each.priority, each.reclaimed ? "Reclaimed" : "Preempted", each.breaksBudget ? "yes" : "no",
  ]);
  return [
    el("h3", `Preemption would evict ${counted(victims.length, "pod")} from `, links("node", [...new Set(victims.map((each) => each.node))])),
    records(["Pod", "Node", "Priority", "Cause", "Breaks a budget"], rows),
  ];
}
