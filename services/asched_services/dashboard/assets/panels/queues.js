// Each queue's use of one resource, against its share and its limit. The panel is there only while there are queues.

import { choice, menu, onChoice } from "../choices.js";
import { el, panel, prose, records, show } from "../dom.js";
import { byName, count, counted, resourceName } from "../format.js";
import { watch, whileOverview } from "../health.js";
import { pendingLink } from "../states.js";

const MOST_ROWS = 100;
const HEADINGS = ["Queue", "Use", "Used", "Share", "Quota", "Limit", "Pending", "Pods"];

export const feed = whileOverview("queues", (summary) => summary.queueObjects > 0);

const resources = menu("shared", "Resource of the queues", "Most shared");
const body = el("div.long");
const keys = [["blue", "Within its share"], ["amber", "Above it"], ["share", "Share"], ["limit", "Limit"]];
const legend = el("span.legend", keys.map(([mark, text]) => el("span", el(`i.${mark}`), text)));
const title = el("span#shared-resource.quiet");
const element = panel("#queues.two", "Queues", [title, el("div.controls", resources.element)], body, legend);
element.hidden = true;

const amount = (use, name) => use?.[name]?.[0] ?? 0;
const pods = (queue, name) => amount(queue.resources.pods, name) / 1000;

/** The resource that most quotas and limits name, and else that which most queues use. */
function mostShared(queues, names) {
  const uses = (name) => queues.map((queue) => queue.resources[name]).filter(Boolean);
  const named = (name) => uses(name).filter((use) => use.quota || use.limit).length;
  return names.toSorted((a, b) => named(b) - named(a) || (a === "pods") - (b === "pods") || uses(b).length - uses(a).length)[0];
}

function gauge(use, scale) {
  const part = (tag, from, to = from) => {
    const mark = el(tag);
    mark.style.left = `${(100 * from) / scale}%`;
    if (to > from) mark.style.width = `${(100 * (to - from)) / scale}%`;
    return mark;
  };
  const used = amount(use, "used"), share = amount(use, "share");
  return el(
    "span.bar.gauge",
    part("i.blue", 0, Math.min(used, share)),
    used > share && part("i.amber", share, used),
    share > 0 && part("b.share", share),
    use?.limit && amount(use, "limit") <= scale && part("b.limit", amount(use, "limit")),
  );
}

function row(queue, resource, scale, depth) {
  const use = queue.resources[resource], waiting = pods(queue, "pending");
  const name = el("span.name", queue.name);
  name.style.marginLeft = `${14 * depth}px`;
  return [
    [name, queue.message && el("p.quiet", prose(queue.message))],
    gauge(use, scale),
    ...["used", "share"].map((each) => use?.[each][1] ?? "0"),
    ...["quota", "limit"].map((each) => use?.[each]?.[1] ?? "–"),
    use?.pending[1] ?? "0",
    [`${count(pods(queue, "used"))} placed`, waiting > 0 && [", ", pendingLink({ queue: queue.name }, `${count(waiting)} pending`)]],
  ];
}

function draw() {
  const queues = feed.data;
  element.hidden = !queues;
  if (!queues) return;
  const names = [...new Set(queues.flatMap((queue) => Object.keys(queue.resources)))].sort(byName);
  const resource = choice("shared") || mostShared(queues, names);
  const busy = queues.filter((queue) => pods(queue, "used") || pods(queue, "pending"));
  const shown = (queues.length > MOST_ROWS ? busy : queues).slice(0, MOST_ROWS);
  const most = (...columns) => Math.max(1, ...shown.flatMap((queue) => columns.map((each) => amount(queue.resources[resource], each))));
  const scale = Math.min(most("used", "share", "limit"), 2 * most("used", "share")); // A far limit must not flatten the bars.
  const depths = new Map();
  for (const { name, parent, message } of queues) depths.set(name, message ? 0 : (depths.get(parent) ?? -1) + 1);
  const rest = queues.length - shown.length;
  resources.offer(names.map((name) => [name, resourceName(name)]));
  show(title, resourceName(resource));
  show(
    body,
    records(HEADINGS, shown.map((queue) => row(queue, resource, scale, depths.get(queue.name)))),
    rest > 0 && el("p.quiet", `${counted(rest, "more queue")}: see asched get queues.`),
  );
}

feed.listen(draw);
onChoice(["shared"], draw);
watch(feed, "The list of queues", body);

export default element;
