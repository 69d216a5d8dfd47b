// Whether the page is live: the badge, the notices, and the overview that most panels draw from.

import { $, notice, show } from "./dom.js";
import { Feed } from "./feed.js";
import { counted, timeOfDay } from "./format.js";

const WITHOUT = {
  intake: "New pods are stored, but not read.",
  nodes: "Changes to nodes are stored, but not read.",
  binder: "No pod is bound.",
};

// A hidden tab goes on asking, which keeps the dashboard's process recording the charts.
const overview = new Feed(() => ["overview"], { whileHidden: true });
const alive = new Feed(() => ["alive"], { patienceMs: 3000 });
const panels = [];

export function onOverview(listener) {
  overview.listen(({ data, failure }) => failure || listener(data));
}

/** A feed that asks for `resource` only while `isWanted(summary)`, and has no data otherwise. */
export function whileOverview(resource, isWanted) {
  let wanted = false;
  const feed = new Feed(() => (wanted ? [resource] : null));
  onOverview(({ summary }) => {
    if (wanted === isWanted(summary)) return;
    wanted = !wanted;
    feed.clear();
  });
  return feed;
}

/** Why nothing on the page is live, or null. */
export const outage = () => alive.failure ?? overview.failure;

export function onHealth(listener) {
  alive.listen(listener);
  overview.listen(listener);
}

/** While a panel's own feed fails, `element` is grey and a notice says that `title` is out of date. */
export function watch(feed, title, element) {
  panels.push({ feed, title, element });
  feed.listen(showHealth);
}

/** Titles and consequences. */
function warnings({ leaders, summary }) {
  const absent = Object.entries(WITHOUT).filter(([service]) => !leaders[service]);
  const lost = Object.keys(summary.lostWorkers);
  const late = panels.filter(({ feed }) => feed.failure);
  return [
    ...absent.map(([service, consequence]) => [`No ${service} service is active`, consequence]),
    lost.length > 0 && [`${counted(lost.length, "worker")} stopped answering`, `No pod goes to ${lost.join(", ")} any more.`],
    !summary.workers.length && ["No worker is running", "No pod is tried or explained."],
    !summary.accepting && ["The inbox is closed", "Too many pods are pending, so new ones are refused."],
    ...late.map(({ feed, title }) => [`${title} is out of date`, feed.failure.cause]),
  ].filter(Boolean);
}

function showHealth() {
  const { data } = overview;
  const failure = outage();
  const troubles = data && !failure ? warnings(data) : [];
  const age = data ? ` What is shown is from ${timeOfDay(data.date)}.` : "";
  show(
    $("#notices"),
    failure && notice("red", failure.title, `Trying again (${failure.cause}).${age}`),
    troubles.map((trouble) => notice("amber", ...trouble)),
  );
  const [text, tone] = failure ? ["Offline", "red"] : troubles.length ? ["Degraded", "amber"] : ["Live", "green"];
  if (data || failure) Object.assign($("#health"), { textContent: text, className: `badge ${tone}` });
  $("main").classList.toggle("stale", Boolean(failure));
  for (const { feed, element } of panels) element.classList.toggle("stale", Boolean(feed.failure && !failure));
}

onHealth(showHealth);
