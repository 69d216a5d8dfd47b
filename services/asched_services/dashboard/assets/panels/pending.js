// Every pending pod, a page at a time.

import { choice, choose, menu, onChoice, searchField } from "../choices.js";
import { el, link, panel, records, show } from "../dom.js";
import { Feed } from "../feed.js";
import { byName, clamp, count } from "../format.js";
import { onOverview, watch } from "../health.js";
import { badges, requests } from "../states.js";
import { feed as queueFeed } from "./queues.js";

const FILTERS = ["search", "namespace", "queue", "reason"];
const FIRST_PAGE = { page: "" };
const MOST_PAGES = 1e6;

const namespaces = menu("namespace", "Namespace", "All namespaces", FIRST_PAGE);
const queues = menu("queue", "Queue", "All queues", FIRST_PAGE);
const reasons = menu("reason", "Reason", "Any reason", FIRST_PAGE);
const range = el("span#range.quiet");
const body = el("div");
const number = el("input#page", { type: "number", min: 1, "aria-label": "Page" });
const ofPages = el("span.quiet");
const previous = el("button", "Previous");
const next = el("button", "Next");
const pager = el("footer.pager", { hidden: "" }, previous, number, ofPages, next);

const pageFrom = (text) => clamp(Math.floor(text) || 1, 1, MOST_PAGES);
const chosenPage = () => pageFrom(choice("page"));
const turnTo = (page) => choose({ page: page > 1 ? page : "" });
const feed = new Feed(() => ["pending", [...FILTERS.map((name) => [name, choice(name)]), ["page", chosenPage()]]]);

function row(pod) {
  const message = el("p.clipped", { title: pod.message }, pod.message);
  return [link("pod", pod.key), badges(pod.state), pod.age, pod.priority, requests(pod), message];
}

feed.listen(({ data, failure }) => {
  if (failure) return;
  const { total, page, pageSize, pods } = data;
  const pages = Math.ceil(total / pageSize), before = (page - 1) * pageSize;
  const none = el("p.empty", FILTERS.some(choice) ? "No pending pod matches." : "No pod is waiting.");
  show(range, total > 0 && `${count(before + 1)} to ${count(before + pods.length)} of ${count(total)}`);
  show(body, total ? records(["Pod", "Status", "Age", "Priority", "Requests", "Message"], pods.map(row)) : none);
  show(ofPages, `of ${count(pages)}`);
  pager.hidden = pages < 2;
  previous.disabled = page <= 1;
  next.disabled = page >= pages;
  if (document.activeElement !== number || page !== chosenPage()) number.value = page;
  if (page !== chosenPage()) turnTo(page); // The list has become shorter than that.
});

onOverview(({ summary }) => {
  const options = (counts) => Object.keys(counts).sort(byName).map((name) => [name, name]);
  namespaces.offer(options(summary.namespaces));
  reasons.offer(options(summary.reasons));
});
function offerQueues() {
  queues.offer((queueFeed.data ?? []).map(({ name }) => [name, name]));
  queues.element.hidden = !queueFeed.data && !choice("queue");
}

offerQueues();
queueFeed.listen(offerQueues);
onChoice(["queue"], offerQueues);
onChoice([...FILTERS, "page"], () => feed.restart());
previous.addEventListener("click", () => turnTo(chosenPage() - 1));
next.addEventListener("click", () => turnTo(chosenPage() + 1));
number.addEventListener("change", () => turnTo(pageFrom(number.value)));
watch(feed, "The list of pending pods", body);

const controls = el("div.controls", searchField("search", "Find pending pods", FIRST_PAGE), namespaces.element, queues.element, reasons.element);
export default panel("#pending.wide", "Pending pods", [range, controls], body, pager);
