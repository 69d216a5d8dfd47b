// A Job and its tasks.

import { el, link, prose, records } from "../dom.js";
import { count, counted } from "../format.js";
import { badges } from "../states.js";

export function job({ job, total, tasks }) {
  const counts = `${count(job.succeeded)} of ${count(job.completions)} succeeded, ${count(job.active)} active, ${count(job.failed)} failed`;
  return [
    el("p#status", badges(job.state)),
    el("p.quiet", `${counts}. Age ${job.age}.`),
    job.message && el("p", prose(job.message)),
    el("h3", total > tasks.length ? `${count(tasks.length)} of ${counted(total, "task")}` : counted(total, "task")),
    total > 0 && records(["Task", "Status", "Index", "Node"], tasks.map(taskRow)),
  ];
}

function taskRow({ namespace, name, phase, index, node, reason, message, replaced }) {
  const note = [reason, message, replaced && "another task took its place"].filter(Boolean).join(": ");
  return [[link("pod", `${namespace}/${name}`), note && el("p.quiet", prose(note))], badges(phase), index, node && link("node", node)];
}
