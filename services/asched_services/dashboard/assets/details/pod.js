// A pod: its state as `asched get` has it, and then its explanation.

import { el, link, notice, prose } from "../dom.js";
import { badges, requests } from "../states.js";
import { explanation } from "./explanation.js";

export function pod({ pod, report, unexplained }) {
  // An explanation judges a pending pod afresh, and the pod's own message is that of its last attempt.
  const message = pod.node || !report ? pod.message : report.message;
  return [
    el("p#status", badges(pod.state), pod.node && el("strong", " on ", link("node", pod.node))),
    el("p.quiet", "It requests ", requests(pod), `. Age ${pod.age}, priority ${pod.priority}`, report && prose(`, profile ${report.profile}`), "."),
    (pod.queue || pod.gang) && el("p.quiet", prose(`It is in ${[pod.gang && `gang ${pod.gang}`, pod.queue && `queue ${pod.queue}`].filter(Boolean).join(" and ")}.`)),
    message && el("p", prose(message)),
    report ? explanation(report) : notice("amber", "No explanation", unexplained),
  ];
}
