"""The page in Chromium, on live services with 5,000 nodes."""

import re
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import Site
from tests.support.manifests import GPU, node, pod, taint
from tests.support.services import QUICK, Deployment

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
NODES = 5000
OPEN_KEYED = ("labels", "taints", "resources", "requests", "scores", "workers", "reasons")


def fleet():
    """On the map, node-0 is first and the one GPU node last."""
    yield node("node-0", zone="a", labels={"rack": "r7"})
    yield node("node-1", zone="a", unschedulable=True)
    yield node("node-2", zone="a", taints=[taint("team", value="ml")])
    yield from (node(f"node-{index}", zone="ab"[2 * index // NODES]) for index in range(3, NODES - 1))
    yield node("with-gpus", zone="b", resources={GPU: 4})


@pytest.fixture(scope="module")
def site(server):
    with Deployment(server, config=QUICK, storage_mb=256, patient=True) as deployment:
        site, nodes = Site(deployment), list(fleet())
        outside = deployment.start_all(workers=2).outside
        outside.send(*({"kind": "NodeList", "items": nodes[start : start + 1000]} for start in range(0, NODES, 1000)))
        said = {"phase": "Running", "reason": f"reason {MARKUP}", "message": f"message {MARKUP}"}
        outside.send(
            pod("full", cpu="4", node="node-0", uid=MARKUP, image=MARKUP),
            pod("train", resources={GPU: 4}),
            pod("huge", cpu="64"),
            pod("stray", schedulerName=f"scheduler {MARKUP}"),
            pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        )
        site.wait("overview", lambda answer: answer["summary"]["pods"]["placed"] == 2)
        outside.store("reports.node-0", {"type": "STATUS", "object": pod("full", uid=MARKUP, status=said)})
        site.wait("explanation?name=full", lambda answer: answer["message"])
        site.wait("overview", lambda answer: "Queued" not in answer["summary"]["reasons"])
        yield site


def wait_for_map(page):
    expect(page.locator("#fleet")).to_contain_text("5,000 nodes")


def colour_at(page, key):
    """Of the cell that a key leads to."""
    page.locator("canvas").press(key)
    return page.evaluate("""() => {
        const { offsetLeft: x, offsetTop: y } = document.querySelector("#cursor");
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(document.querySelector("canvas"), -x - 3, -y - 3);
        return [...pen.getImageData(0, 0, 1, 1).data];
    }""")


def legend_colour(page, selector):
    return page.locator(selector).evaluate("""(swatch) => {
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.fillStyle = getComputedStyle(swatch).backgroundColor;
        pen.fillRect(0, 0, 1, 1);
        return [...pen.getImageData(0, 0, 1, 1).data];
    }""")


def test_the_heat_map_colours_nodes_by_the_chosen_resource_in_both_themes(page):
    wait_for_map(page)
    assert page.locator("canvas").bounding_box()["height"] <= 400
    backgrounds = set()
    for theme in ("light", "dark"):
        page.select_option("#theme", theme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        empty, full = legend_colour(page, "#ramp i:first-child"), legend_colour(page, "#ramp i:last-child")
        cordoned, lacking = legend_colour(page, "#cordoned"), legend_colour(page, "#lacking")
        assert len({tuple(colour) for colour in (empty, full, cordoned, lacking)}) == 4
        page.select_option("#resource", "cpu")
        assert [colour_at(page, key) for key in ("Home", "ArrowRight", "End")] == [full, cordoned, empty]
        page.select_option("#resource", GPU)
        assert [colour_at(page, key) for key in ("Home", "End")] == [lacking, full]
    assert len(backgrounds) == 2
    page.reload()
    expect(page.locator("#theme")).to_have_value("dark")


def test_hovering_sums_a_node_up_and_clicking_leads_to_its_pods(page):
    wait_for_map(page)
    page.locator("canvas").hover(position={"x": 3, "y": 27})
    expect(page.locator("#tip")).to_contain_text(re.compile("node-0 Ready.*CPU 4 of 4"))
    page.locator("canvas").click(position={"x": 3, "y": 27})
    dialog = page.get_by_role("dialog", name="node-0")
    expect(dialog).to_contain_text("rack=r7")
    dialog.get_by_role("link", name="default/full").click()
    expect(page.get_by_role("dialog", name="default/full")).to_contain_text("It came with spec.nodeName")
    page.go_back()
    expect(dialog).to_contain_text("rack=r7")


def test_the_keyboard_alone_finds_a_node_and_a_pods_explanation(page):
    wait_for_map(page)
    expect(page.locator("#pending")).to_contain_text("default/huge")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press(*["Tab"] * 7, "ArrowRight", "ArrowRight", "Enter")
    expect(page.get_by_role("dialog", name="node-2")).to_contain_text("team=ml:NoSchedule")
    press("Escape")
    expect(page.locator("canvas")).to_be_focused()
    press("Tab")
    link = page.locator("#pending a").first
    with page.expect_response("**/api/overview"):
        expect(link).to_be_focused()
    press("Enter")
    expect(page.get_by_role("dialog", name=link.inner_text())).to_contain_text("It requests")


def test_nodes_can_be_ordered_and_found(page):
    wait_for_map(page)
    page.select_option("#resource", GPU)
    page.fill("#find", "-499")
    expect(page.locator("#fleet")).to_have_text("10 nodes, none on offer")
    page.fill("#find", "no such")
    expect(page.locator("#fleet")).to_have_text("No node has such a name")
    page.fill("#find", "p")
    page.press("#find", "Enter")
    expect(page.get_by_role("dialog", name="with-gpus")).to_contain_text("default/train")
    page.get_by_role("button", name="Close").click()
    page.fill("#find", "")
    page.select_option("#order", "share")
    page.locator("canvas").press("End")
    expect(page.locator("#tip")).to_contain_text("node-4998")


def test_pending_pods_are_grouped_by_reason_and_open_their_explanations(page):
    pending = page.locator("#pending")
    for reason, name in ("Unschedulable", "huge"), ("Gated", "gated"), ("MissingObject", "stray"):
        expect(pending.locator("> div", has=page.locator("h3", has_text=reason)).locator("a")).to_have_text(
            f"default/{name}"
        )
    pending.get_by_role("link", name="default/huge").click()
    for text in ("4,998 nodes: Insufficient cpu", "needs 64 CPU", "team=ml:NoSchedule on 1", "Nearest misses"):
        expect(page.get_by_role("dialog")).to_contain_text(text)
    page.keyboard.press("Escape")
    page.get_by_label("Pod to explain").fill("train")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("dialog")).to_contain_text("Why there, as recorded")


def test_bindings_show_in_the_charts_and_by_worker(page, site):
    expect(page.locator("#workers tbody tr")).to_have_count(2)
    expect(page.locator("#queues .legend")).to_contain_text("gated1")
    numbers = count()

    def has_moved():
        site.deployment.outside.send(pod(name := f"web-{next(numbers)}"))
        site.deployment.outside.node_of(name)
        legends = page.locator("#rate .legend, #latency .legend").all_inner_texts()
        return re.search(r"bindings/s\s[0.]*[1-9]", legends[0]) and re.search(r"median\s[\d.]+ m?s", legends[1])

    site.deployment.wait("the charts to move", has_moved)
    for chart in ("rate", "latency", "queues"):
        assert page.locator(f"#{chart} .curve").first.evaluate("(curve) => curve.getTotalLength()") > 0
    bound, cells = len(site.deployment.outside.bindings()), page.locator("#workers td:nth-child(3)")
    site.deployment.wait("every binding to show", lambda: sum(map(int, cells.all_inner_texts())) == bound)


def test_markup_that_users_send_is_shown_as_text(page, site):
    expect(page.locator("#pending")).to_contain_text(f"scheduler {MARKUP}")
    for address, texts in {
        "pod=default/stray": [f"profile scheduler {MARKUP}"],
        "pod=default/full": [f"message {MARKUP}"],
        "node=node-0": [f"reason {MARKUP}", f"message {MARKUP}"],
        f"pod={MARKUP}": ["Not found", f"default/{MARKUP}"],
        f"node={MARKUP}": ["not a valid name", MARKUP],
    }.items():
        page.goto(f"{site.url}/#{address}")
        for text in texts:
            expect(page.locator("#details")).to_contain_text(text)
        assert page.locator("#injected, img[onerror]").count() == 0


def marked(value, key=""):
    """With markup after each text, and after each key that is a user's."""
    if isinstance(value, list):
        return [marked(each) for each in value[:50]]
    if isinstance(value, dict):
        users = key in OPEN_KEYED and "requests" not in value
        return {name + MARKUP * users: marked(each, name) for name, each in value.items()}
    return value + MARKUP if isinstance(value, str) and value else value


def test_names_and_labels_would_be_text_even_if_the_services_let_markup_through(page, site):
    """They refuse such names, so here the markup is added to their real answers on the way."""

    def add_markup(route):
        response = route.fetch()
        route.fulfill(status=response.status, json=marked(response.json()))

    page.route("**/api/*", add_markup)
    page.reload()
    for selector, text in ("#pending", "default/huge"), ("#resource", "cpu"), ("#workers", ""), ("#prefix", ""):
        expect(page.locator(selector)).to_contain_text(text + MARKUP)
    page.locator("canvas").press("Home")
    expect(page.locator("#tip")).to_contain_text(f"node-0{MARKUP}")
    for address, texts in {
        "node=node-0": [f"rack{MARKUP}=r7{MARKUP}", f"default{MARKUP}/full{MARKUP}"],
        "node=node-2": [f"team{MARKUP}=ml{MARKUP}"],
        "pod=huge": [f"Insufficient cpu{MARKUP}", f"team=ml:NoSchedule{MARKUP}", f"node-0{MARKUP}"],
        "pod=train": [f"with-gpus{MARKUP}", f"NodeResourcesFit{MARKUP}"],
    }.items():
        page.goto(f"{site.url}/#{address}")
        for text in texts:
            expect(page.locator("#details")).to_contain_text(text)
        assert page.locator("#injected, img[onerror]").count() == 0
    page.unroute_all(behavior="ignoreErrors")


def test_a_phone_need_not_scroll_sideways(page, site):
    wait_for_map(page)
    page.locator("canvas").press("End")
    page.keyboard.press("Tab")
    page.set_viewport_size({"width": 380, "height": 800})
    site.deployment.wait("the page to fit", lambda: page.evaluate("document.documentElement.scrollWidth") == 380)
