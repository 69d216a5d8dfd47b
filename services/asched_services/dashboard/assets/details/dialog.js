// The dialog for one node, pod or job, which follows its changes. The address names it (such as #node=…), so links and
// the back button work.

import { $, el, notice, show } from "../dom.js";
import { Feed } from "../feed.js";
import { onHealth, outage } from "../health.js";
import { job } from "./job.js";
import { node } from "./node.js";
import { pod } from "./pod.js";

/** Each kind is also the name of its resource. */
const VIEWS = new Map([["node", node], ["pod", pod], ["job", job]]);

const dialog = $("dialog");
const feed = new Feed(() => {
  const { kind, name } = named();
  return VIEWS.has(kind) ? [kind, { name }] : null;
});

function named() {
  const [kind, name] = [...new URLSearchParams(location.hash.slice(1))][0] ?? [];
  return { kind, name };
}

function load() {
  const { kind, name } = named();
  feed.restart();
  if (!VIEWS.has(kind)) return dialog.close();
  show($("#details-title"), name);
  if (!dialog.open) dialog.showModal();
  $("#details-title").focus();
  draw();
}

function draw() {
  const { kind } = named();
  if (!dialog.open || !VIEWS.has(kind)) return;
  const { data } = feed, failure = outage() ?? feed.failure;
  const deleted = data && feed.failure?.status === 404;
  const live = data && !deleted;
  show(
    $("#details-notice"),
    deleted && notice("red", "Deleted", `This ${kind} no longer exists. If it comes back, it shows here.`),
    failure && !(deleted && failure === feed.failure) && notice("red", failure.title, failure.cause),
  );
  show($("#details"), live ? VIEWS.get(kind)(data) : !failure && el("p.empty", "Asking…"));
  $("#details").classList.toggle("stale", Boolean(failure));
}

feed.listen(draw);
onHealth(draw);
addEventListener("popstate", load);
$("#close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", (event) => event.offsetX < 0 && event.target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (location.hash && !dialog.open) history.pushState(null, "", location.pathname + location.search);
});
load();
