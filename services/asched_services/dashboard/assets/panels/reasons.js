// Why pods wait: each reason, with its most common messages.

import { el, links, panel, prose, show } from "../dom.js";
import { counted } from "../format.js";
import { onOverview } from "../health.js";
import { pendingLink, toneOf } from "../states.js";

const body = el("div#reasons.causes");

// Queued pods come and go by the second. Last, they do not push the others about.
const order = ([a, many], [b, more]) => (a === "Queued") - (b === "Queued") || more - many;

function reasonBlock(reason, total, groups) {
  const rest = total - groups.reduce((sum, group) => sum + group.count, 0);
  return el(
    `div.${toneOf(reason)}`,
    el("h3", reason, pendingLink({ reason }, el("span.badge", `List ${counted(total, "pod")}`))),
    groups.map((group) => el("div.cause", el("p", prose(group.message)), el("p", links("pod", group.pods, group.count)))),
    rest > 0 && el("p.cause.quiet", `${counted(rest, "pod")} with rarer messages`),
  );
}

onOverview(({ summary: { reasons, pending } }) => {
  const blocks = Object.entries(reasons).sort(order).map(([reason, total]) =>
    reasonBlock(reason, total, pending.filter((group) => group.reason === reason)),
  );
  show(body, blocks.length ? blocks : el("p.empty", "No pod is waiting."));
});

export default panel("#waiting", "Why pods wait", null, body);
