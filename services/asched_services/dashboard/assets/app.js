// Asks the dashboard's process again and again, and hands the answers to the parts of the page.

import { get } from "./api.js";
import { showCharts } from "./charts.js";
import { startDetails } from "./details.js";
import { $, address, notice, show } from "./dom.js";
import { HeatMap } from "./heatmap.js";
import { showOverview, warnings } from "./overview.js";

const heatMap = new HeatMap();
const state = { overview: null, heardAt: null, failure: null, nodesFailure: null };

function showHealth() {
  const { overview, heardAt, failure, nodesFailure } = state;
  const troubles = overview && !failure ? warnings(overview) : [];
  if (overview && nodesFailure && !failure) troubles.push(["The heat map is out of date", nodesFailure.cause]);
  const age = heardAt ? ` What is shown is from ${heardAt.toLocaleTimeString()}.` : "";
  show(
    $("#notices"),
    failure && notice("red", failure.title, `Trying again (${failure.cause}).${age}`),
    troubles.map((trouble) => notice("amber", ...trouble)),
  );
  const [text, tone] = failure ? ["Offline", "red"] : troubles.length ? ["Degraded", "amber"] : ["Live", "green"];
  if (overview || failure) Object.assign($("#health"), { textContent: text, className: `badge ${tone}` });
  $("main").classList.toggle("stale", Boolean(failure));
  $("#map").classList.toggle("stale", Boolean(nodesFailure && !failure));
}

async function refreshOverview() {
  const { data, failure } = await get("overview");
  state.failure = failure;
  if (data) {
    Object.assign(state, { overview: data, heardAt: new Date() });
    showOverview(data);
    showCharts(data);
  }
}

async function refreshNodes() {
  if (document.hidden || state.failure) return;
  const { data, failure } = await get("nodes");
  state.nodesFailure = failure;
  if (data) heatMap.show(data);
}

async function repeat(refresh, pauseMs) {
  try {
    await refresh();
    showHealth();
  } finally {
    setTimeout(repeat, pauseMs, refresh, pauseMs);
  }
}

function applyTheme() {
  document.documentElement.style.colorScheme = $("#theme").value;
  heatMap.draw();
}

$("#theme").value = localStorage.getItem("theme") ?? $("#theme").value;
$("#theme").addEventListener("change", () => {
  localStorage.setItem("theme", $("#theme").value);
  applyTheme();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);
$("#lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = address("pod", event.target.pod.value.trim());
});

applyTheme();
startDetails();
repeat(refreshOverview, 1000);
repeat(refreshNodes, 2000);
