// The controller's Jobs. The panel is there only once there has been any.

import { bar, el, link, panel, records, show } from "../dom.js";
import { Feed } from "../feed.js";
import { count } from "../format.js";
import { watch } from "../health.js";
import { badges } from "../states.js";

const HEADINGS = ["Job", "Status", "Progress", "Completions", "Active", "Failed", "Duration", "Age"];

const feed = new Feed(() => ["jobs"], { pauseMs: 2000 });
const range = el("span.quiet");
const body = el("div");
const element = panel("#jobs.wide", "Jobs", range, body);
element.hidden = true;

function row({ key, state, succeeded, completions, active, failed, duration, age }) {
  const done = [bar(succeeded / (completions || 1)), `${succeeded}/${completions}`];
  return [link("job", key), badges(state), ...done, count(active), count(failed), duration, age];
}

feed.listen(({ data, failure }) => {
  if (failure) return;
  const { served, total, jobs } = data;
  if (total) element.hidden = false;
  show(range, total > jobs.length && `${count(jobs.length)} of ${count(total)}`);
  show(body, total ? records(HEADINGS, jobs.map(row)) : el("p.empty", served ? "There is no job." : "No controller answers."));
});
watch(feed, "The list of jobs", body);

export default element;
