// The panel for one node or pod. The address names it (#node=… or #pod=…), so links and the back button work.

import { get } from "./api.js";
import { $, el, notice, show } from "./dom.js";
import { explanation } from "./explanation.js";
import { node } from "./node.js";

const KINDS = new Map([["node", ["node", node]], ["pod", ["explanation", explanation]]]);

let latest = 0;

export function startDetails() {
  const dialog = $("dialog");
  addEventListener("hashchange", load);
  $("#refresh").addEventListener("click", load);
  $("#close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("click", (event) => event.offsetX < 0 && event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    if (location.hash && !dialog.open) history.pushState(null, "", location.pathname);
  });
  load();
}

async function load() {
  const [kind, name] = [...new URLSearchParams(location.hash.slice(1))][0] ?? [];
  const turn = ++latest;
  if (!KINDS.has(kind)) return $("dialog").close();
  const [resource, view] = KINDS.get(kind);
  show($("#details-title"), name);
  show($("#details"), el("p.empty", "Asking…"));
  if (!$("dialog").open) $("dialog").showModal();
  $("#details-title").focus();
  const { data, failure } = await get(resource, name);
  if (turn === latest) show($("#details"), failure ? notice("red", failure.title, failure.cause) : view(data));
}
