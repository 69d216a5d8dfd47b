// The page's frame. Each panel is a module that makes its own element and keeps it up to date.

import "./details/dialog.js";
import { $, address, show } from "./dom.js";
import { onOverview } from "./health.js";
import charts from "./panels/charts.js";
import figures from "./panels/figures.js";
import gangs from "./panels/gangs.js";
import jobs from "./panels/jobs.js";
import nodes from "./panels/nodes.js";
import pending from "./panels/pending.js";
import queues from "./panels/queues.js";
import reasons from "./panels/reasons.js";
import workers from "./panels/workers.js";

$("main").append(figures, nodes, reasons, queues, gangs, ...charts, pending, jobs, workers);
onOverview(({ prefix }) => show($("#prefix"), `prefix ${prefix}`));

$("#lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address("pod", event.target.pod.value.trim());
});

// The theme is the reader's and not the view's, so it is kept in the browser and not in the address.
function applyTheme() {
  document.documentElement.style.colorScheme = $("#theme").value;
  dispatchEvent(new Event("themechange"));
}

$("#theme").value = localStorage.getItem("theme") ?? $("#theme").value;
$("#theme").addEventListener("change", () => {
  localStorage.setItem("theme", $("#theme").value);
  applyTheme();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
applyTheme();
