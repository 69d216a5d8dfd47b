// The nodes that match the choices, on the heat map.

import { choice, menu, onChoice, searchField } from "../choices.js";
import { el, link, open, panel, show } from "../dom.js";
import { Feed } from "../feed.js";
import { byName, counted, percent, resourceName, shareOf } from "../format.js";
import { watch } from "../health.js";
import { HeatMap } from "../heatmap.js";
import { statesOf } from "../states.js";

const FILTERS = ["find", "state", "zone"];
const NO_ZONE = "<none>"; // No label can have this value.
const MOST_BANDS = 12, NAMED = 6;

const find = searchField("find", "Find nodes");
const states = menu("state", "State", "Any state");
const zones = menu("zone", "Zone", "All zones");
const orders = menu("order", "Order", "By name");
const resources = menu("resource", "Resource", "CPU");
const fleet = el("span#fleet.quiet");
const named = el("p#first-nodes");
const map = new HeatMap();
const feed = new Feed(() => ["nodes"], { pauseMs: 2000 });

const resource = () => choice("resource") || "cpu";
const zoneOf = (node) => node.zone || NO_ZONE;
const zoneName = (zone) => (zone === NO_ZONE ? "No zone" : zone);
const fullestFirst = () => choice("order") === "fullest";

/** Those that match, with the one whose name is exactly what was typed first. */
function matching(shares) {
  const wanted = choice("find").trim().toLowerCase(), state = choice("state"), zone = choice("zone");
  const nodes = (feed.data ?? []).filter(
    (node) => node.name.includes(wanted) && (!state || statesOf(node.state).includes(state)) && (!zone || zoneOf(node) === zone),
  );
  if (fullestFirst()) nodes.sort((a, b) => shares(b) - shares(a));
  return nodes.sort((a, b) => (b.name === wanted) - (a.name === wanted));
}

/** A node's share of the chosen resource, or -1 if it has none. */
function sharesOf(name) {
  return (node) => (Object.hasOwn(node.resources, name) ? shareOf(node.resources[name]) : -1);
}

function describe(nodes, name) {
  const total = [0, 1].map((side) => nodes.reduce((sum, node) => sum + (node.resources[name]?.[side] ?? 0), 0));
  return `${counted(nodes.length, "node")}, ${total[1] ? `${percent(shareOf(total))} requested` : "none on offer"}`;
}

/** A band for each zone. There is only one, with no label, if the order spans zones or they are none or too many. */
function bandsOf(nodes, name) {
  const byZone = Map.groupBy(nodes, zoneOf);
  if (fullestFirst() || byZone.size > MOST_BANDS || !nodes.some((node) => node.zone)) return [{ label: "", nodes }];
  const inOrder = [...byZone].sort(([a], [b]) => byName(a, b));
  return inOrder.map(([zone, members]) => ({ label: `${zoneName(zone)} · ${describe(members, name)}`, nodes: members }));
}

function draw() {
  if (!feed.data) return;
  const name = resource(), shares = sharesOf(name), nodes = matching(shares);
  const none = feed.data.length ? "No node matches" : "No nodes yet";
  const first = FILTERS.some(choice) || fullestFirst() ? nodes.slice(0, NAMED) : [];
  show(fleet, nodes.length ? describe(nodes, name) : none);
  show(named, first.map((node) => el("span", link("node", node.name), " ", shares(node) >= 0 && el("span.quiet", percent(shares(node))))));
  map.show(bandsOf(nodes, name), shares);
}

feed.listen(({ data, failure }) => {
  if (failure) return;
  data.sort((a, b) => byName(a.name, b.name));
  const others = new Set(data.flatMap((node) => Object.keys(node.resources))).difference(new Set(["cpu", "memory", "pods"]));
  resources.offer(["memory", "pods", ...[...others].sort()].map((name) => [name, resourceName(name)]));
  zones.offer([...new Set(data.map(zoneOf))].sort(byName).map((zone) => [zone, zoneName(zone)]));
  draw();
});

states.offer(["Ready", "NotReady", "SchedulingDisabled"].map((state) => [state, state]));
orders.offer([["fullest", "Fullest first"]]);
onChoice([...FILTERS, "order", "resource"], draw);
find.addEventListener("keydown", ({ key }) => key === "Enter" && open("node", matching(sharesOf(resource()))[0]?.name));
watch(feed, "The heat map", map.element);

const controls = el("div.controls", find, [states, zones, orders, resources].map((each) => each.element));
export default panel("#nodes.two", "Nodes", [fleet, controls], named, map.element, map.legend);
