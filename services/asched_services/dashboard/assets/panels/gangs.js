// The room that is held, and the gangs that have waited longest. The panel is there only while there is either.

import { el, link, links, panel, prose, show } from "../dom.js";
import { counted, duration } from "../format.js";
import { onOverview, watch, whileOverview } from "../health.js";
import { toneOf } from "../states.js";

const feed = whileOverview("gangs", (summary) => summary.waitingGangs > 0);
const held = el("div#held");
const waiting = el("div#waiting-gangs");
const element = panel("#gangs", "Gangs and held room", null, el("div.causes", held, waiting));
element.hidden = true;

function reservation({ pod, gang, nodes, nodeCount, startsInSeconds }) {
  const start = startsInSeconds === null ? "A pod in its way has no deadline." : `It is expected to start within ${duration(startsInSeconds)}.`;
  return el(
    "div.cause.violet",
    el("p", el("strong", `Room on ${counted(nodeCount, "node")} is held for ${gang ? "gang " : ""}`, link("pod", pod, gang || pod))),
    el("p", start),
    el("p", links("node", nodes, nodeCount)),
  );
}

function gangBlock({ key, queue, pending, pod, reason, message }) {
  return el(
    `div.cause.${toneOf(reason)}`,
    el("p", el("strong", link("pod", pod, key)), el("span.quiet", prose(` ${counted(pending, "pod")} in queue ${queue}`))),
    el("p", prose(message)),
  );
}

feed.listen(({ data }) => {
  const { total, gangs } = data ?? { total: 0, gangs: [] };
  show(
    waiting,
    total > 0 && el("h3", counted(total, "waiting gang")),
    gangs.map(gangBlock),
    total > gangs.length && el("p.cause.quiet", `${counted(total - gangs.length, "more gang")} came later`),
  );
});

onOverview(({ summary }) => {
  element.hidden = !summary.waitingGangs && !summary.held.length;
  show(held, summary.held.map(reservation));
});
watch(feed, "The list of gangs", waiting);

export default element;
