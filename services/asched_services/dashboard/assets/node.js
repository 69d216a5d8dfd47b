// A node and its pods.

import { bar, el, link, table } from "./dom.js";
import { counted, percent, resourceName, shareOf, usage } from "./format.js";

const TONES = new Map([["Ready", "green"], ["Cordoned", "amber"]]);

export function node({ node: { metadata, spec }, cell, pods }) {
  const resources = Object.entries(cell.resources).map(([resource, pair]) => [
    resourceName(resource), bar(shareOf(pair)), percent(shareOf(pair)), usage(resource, pair),
  ]);
  const taints = (spec.taints ?? []).map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  return [
    el("p", el(`span.badge.${TONES.get(cell.state) ?? "red"}`, cell.state)),
    table(["Resource", "Requested", "Share", "Amount"], resources),
    chips("Taints", taints),
    chips("Labels", Object.entries(metadata.labels ?? {}).map((pair) => pair.join("="))),
    el("h3", counted(pods.length, "pod")),
    pods.length > 0 && table(["Pod", "Phase", "Requests"], pods.map(podRow)),
  ];
}

function chips(title, texts) {
  return texts.length > 0 && [el("h3", title), el("p.chips", texts.map((text) => el("span.badge", text)))];
}

function podRow({ metadata, spec, status }) {
  const stopping = status.conditions.find((condition) => condition.type === "DisruptionTarget");
  const note = [stopping?.reason, status.reason, status.message].filter(Boolean).join(": ");
  return [
    [link("pod", `${metadata.namespace}/${metadata.name}`), note && el("p.quiet", note)],
    status.phase === "Pending" ? "Bound" : status.phase,
    Object.entries(spec.resources.requests).map((pair) => pair.join(" ")).join(", "),
  ];
}
