// The workers, and which of the other services are active.

import { bar, el, panel, records, show } from "../dom.js";
import { byName, count, duration, orDash, percent, rate } from "../format.js";
import { onOverview } from "../health.js";

const HEADINGS = ["Worker", "Status", "Share of bindings", "Bindings", "A second", "Proposed", "Conflicts"];

const leaders = el("span#leaders.legend");
const body = el("div#workers");

function leader([service, holder]) {
  return el("span", { title: holder ?? "" }, el(holder ? "i.green" : "i.red"), service, !holder && " is away");
}

function rows({ summary: { totals, lostWorkers }, workerRates }) {
  const inOrder = (workers) => Object.entries(workers).sort(([a], [b]) => byName(a, b));
  const running = inOrder(totals.workers).map(([name, work]) => [
    el("span.name", name),
    el("span.badge.green", "Running"),
    bar(work.bindings / (totals.work.bindings || 1)),
    count(work.bindings),
    orDash(rate, workerRates[name]),
    count(work.proposed),
    `${count(work.conflicts)} (${percent(work.conflicts / (work.proposed || 1))})`,
  ]);
  const lost = inOrder(lostWorkers).map(([name, seconds]) => [
    el("span.name", name),
    el("span.badge.red", `Silent for ${duration(Math.round(seconds))}`),
  ]);
  return [...running, ...lost];
}

onOverview((overview) => {
  const found = rows(overview);
  show(leaders, Object.entries(overview.leaders).map(leader));
  show(body, found.length ? records(HEADINGS, found) : el("p.empty", "No worker is running."));
});

export default panel("#crew.wide", "Workers", leaders, body);
