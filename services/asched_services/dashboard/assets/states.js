// The states of pods, nodes and jobs, which are those of `asched get`, and their colours.

import { choiceLink } from "./choices.js";
import { el } from "./dom.js";

const TONES = new Map([
  ["Queued", "blue"],
  ["Unschedulable", "amber"],
  ["OverLimit", "pink"],
  ["Pending", "blue"],
  ["Complete", "grey"],
  ["Suspended", "violet"],
  ["Gated", "violet"],
  ["Bound", "green"],
  ["Running", "green"],
  ["Terminating", "amber"],
  ["Succeeded", "grey"],
  ["Ready", "green"],
  ["SchedulingDisabled", "amber"],
]);

export const toneOf = (state) => TONES.get(state) ?? "red";

/** A node may be in two states at once, such as "NotReady,SchedulingDisabled". */
export const statesOf = (state) => state.split(",");

export function badges(state) {
  return el("span.badges", statesOf(state).map((each) => el(`span.badge.${toneOf(each)}`, each)));
}

/** A link to the pending pods that pass these filters, and no others. */
export function pendingLink(filters, ...children) {
  return choiceLink("pending", { reason: "", namespace: "", queue: "", search: "", page: "", ...filters }, children);
}

export function requests(pod) {
  const pairs = Object.entries(pod.requests);
  return pairs.length ? pairs.map((pair, index) => [index > 0 && ", ", el("span.name", pair.join("="))]) : "nothing";
}
