// A node and its pods.

import { bar, el, link, links, prose, records } from "../dom.js";
import { counted, percent, resourceName, shareOf } from "../format.js";
import { badges, requests } from "../states.js";

export function node({ cell, devices, holders, taints, labels, pods }) {
  const resources = Object.entries(cell.resources).map(([resource, use]) => [
    el("span.name", resourceName(resource)), bar(shareOf(use)), percent(shareOf(use)), use[2],
  ]);
  return [
    el("p#status", badges(cell.state)),
    holders.map(([pod, gang]) => el("p", `Room is held here for ${gang ? "gang " : ""}`, link("pod", pod, gang || pod), ".")),
    records(["Resource", "Requested", "Share", "Amount"], resources),
    Object.entries(devices).map(deviceUse),
    chips("Taints", taints),
    chips("Labels", Object.entries(labels).map((pair) => pair.join("="))),
    el("h3", counted(pods.length, "pod")),
    pods.length > 0 && records(["Pod", "Status", "Age", "Requests"], pods.map(podRow)),
  ];
}

function deviceUse([resource, { devices, stranded }]) {
  const rows = devices.map(({ name, used, pods }) => [el("span.name", name), bar(used), percent(used), links("pod", pods)]);
  return el(
    "div.devices",
    el("h3", `${resource} by device`),
    stranded > 0 && el("p", `Stranded: ${stranded} of what is free is of no use to the pods that have come lately.`),
    rows.length > 0 && records(["Device", "Requested", "Share", "Pods"], rows),
  );
}

function chips(title, texts) {
  return texts.length > 0 && [el("h3", title), el("p.chips", texts.map((text) => el("span.badge", text)))];
}

function podRow(pod) {
  return [[link("pod", pod.key), pod.message && el("p.quiet", prose(pod.message))], badges(pod.state), pod.age, requests(pod)];
}
