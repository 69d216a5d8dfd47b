"""The page in Chromium, on live services with 5,000 nodes and 3,000 pending pods."""

import re
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import Site
from tests.support.manifests import GPU, node, pod, taint
from tests.support.services import QUICK, Deployment

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
NODES = 5000
CHOICES = ("find", "state", "zone", "order", "resource", "search", "namespace", "queue", "reason", "page", "shared")
OPEN_KEYED = ("labels", "taints", "resources", "requests", "scores", "workers", "reasons", "namespaces")


def fleet():
    """On the map, node-0 is first and the one GPU node last."""
    yield node("node-0", zone="a", labels={"rack": "r7"})
    yield node("node-0.node-1", zone="a")
    yield node("node-1", zone="a", unschedulable=True)
    down = node("node-4000", zone="b", unschedulable=True)
    yield down | {"status": down["status"] | {"conditions": [{"type": "Ready", "status": "False"}]}}
    yield node("node-10.rack-7.a-long-host-name.example.com", zone="a", labels={"example.com/role": "a" * 63})
    yield node("node-2", zone="a", taints=[taint("team", value="ml")])
    indices = [index for index in range(3, NODES - 1) if index not in (10, 20, 4000)]
    yield from (node(f"node-{index}", zone="ab"[2 * index // NODES]) for index in indices)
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
            pod("half", cpu="2", memory="100000000", node="node-3"),
            pod("most", cpu="3", node="node-4500"),
            pod("train", resources={GPU: 4}),
            pod("huge", cpu="64"),
            pod("stray", schedulerName=f"scheduler {MARKUP}"),
            pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        )
        gates = [{"name": "example.com/quota"}]
        waiting = [pod(f"report-{index}", namespace="batch", schedulingGates=gates) for index in range(2980)]
        waiting += [pod(f"big-model-{index}", namespace="ml", cpu="64") for index in range(17)]
        outside.send(*({"kind": "PodList", "items": waiting[start : start + 1000]} for start in range(0, 3000, 1000)))
        outside.node_of("train")
        site.wait("overview", lambda answer: answer["summary"]["pods"]["pending"] == 3000)
        outside.store("reports.node-0", {"type": "STATUS", "object": pod("full", uid=MARKUP, status=said)})
        site.wait("pod?name=full", lambda answer: answer["pod"]["message"])
        site.wait("overview", lambda answer: "Queued" not in answer["summary"]["reasons"])
        yield site


def wait_for_map(page):
    expect(page.locator("#fleet")).to_contain_text("5,000 nodes")


def colour_at(page, key, down=3):
    """Of the cell that a key leads to."""
    page.locator("canvas").press(key)
    return page.evaluate(
        """(down) => {
        const { offsetLeft: x, offsetTop: y } = document.querySelector("#cursor");
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(document.querySelector("canvas"), -x - 3, -y - down);
        return [...pen.getImageData(0, 0, 1, 1).data];
    }""",
        down,
    )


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
        page.select_option("#resource", label="CPU")
        assert [colour_at(page, key) for key in ("Home", "ArrowRight", "ArrowRight")] == [full, empty, cordoned]
        page.select_option("#resource", GPU)
        assert [colour_at(page, key) for key in ("Home", "End")] == [lacking, full]
    assert len(backgrounds) == 2
    page.reload()
    expect(page.locator("#theme")).to_have_value("dark")


def test_hovering_sums_a_node_up_and_clicking_leads_to_its_pods(page):
    wait_for_map(page)
    page.locator("canvas").hover(position={"x": 3, "y": 27})
    expect(page.locator("#tip")).to_contain_text(re.compile("node-0 Ready.*CPU 4/4"))
    page.locator("canvas").click(position={"x": 3, "y": 27})
    dialog = page.get_by_role("dialog", name="node-0")
    expect(dialog).to_contain_text("rack=r7")
    dialog.get_by_role("link", name="default/full").click()
    expect(page.get_by_role("dialog", name="default/full")).to_contain_text("It came with spec.nodeName")
    page.go_back()
    expect(dialog).to_contain_text("rack=r7")


def test_the_keyboard_alone_finds_a_node_and_a_pods_explanation(page):
    wait_for_map(page)
    expect(page.locator("#reasons")).to_contain_text("default/huge")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press(*["Tab"] * 11, *["ArrowRight"] * 3, "Enter")
    expect(page.get_by_role("dialog", name="node-2")).to_contain_text("team=ml:NoSchedule")
    press("Escape")
    expect(page.locator("canvas")).to_be_focused()
    press("Tab", "Tab")
    link = page.locator("#reasons a.name").first
    with page.expect_response("**/api/overview"):
        expect(link).to_be_focused()
    press("Enter")
    expect(page.get_by_role("dialog", name=link.inner_text())).to_contain_text("It requests")


def test_nodes_are_found_by_name_state_and_zone(page):
    wait_for_map(page)
    fleet, first = page.locator("#fleet"), page.locator("#first-nodes a")
    page.fill("#find", "-499")
    expect(fleet).to_have_text("10 nodes, 0% requested")
    page.fill("#find", "no such")
    expect(fleet).to_have_text("No node matches")
    page.get_by_role("link", name="2 cordoned").click()
    expect(first).to_have_text(["node-1", "node-4000"])
    page.select_option("#zone", "a")
    expect(first).to_have_text(["node-1"])
    page.select_option("#state", "NotReady")
    expect(fleet).to_have_text("No node matches")
    page.select_option("#zone", "b")
    expect(first).to_have_text(["node-4000"])
    shown = [colour_at(page, "Home", down) for down in (3, 35)]
    assert shown == [legend_colour(page, "#not-ready"), legend_colour(page, "#cordoned")]


def test_an_exact_name_wins_over_earlier_and_fuller_matches(page):
    wait_for_map(page)
    for order, typed, opened in ("", " Node-1", "node-1"), ("fullest", "node-45", "node-45"), ("", "gpu", "with-gpus"):
        page.select_option("#order", order)
        page.fill("#find", typed)
        page.press("#find", "Enter")
        expect(page.locator("#details-title")).to_have_text(opened)
        page.get_by_role("button", name="Close").click()


def test_fullest_first_spans_zones(page):
    wait_for_map(page)
    page.select_option("#order", "fullest")
    for key, name in ("Home", "node-0"), ("ArrowRight", "node-4500"), ("ArrowRight", "node-3"):
        page.locator("canvas").press(key)
        expect(page.locator("#tip strong")).to_have_text(name)


def test_the_address_has_the_views_choices(page):
    wait_for_map(page)
    chosen = {"state": "Ready", "zone": "b", "order": "fullest", "resource": GPU, "namespace": "batch"}
    chosen["reason"] = "Gated"
    for name, value in chosen.items():
        page.select_option(f"#{name}", value)
    for name, value in (typed := {"find": "gpus", "search": "report-1"}).items():
        page.fill(f"#{name}", value)
    expect(page.locator("#range")).to_have_text("1 to 15 of 1,111")
    page.get_by_role("button", name="Next").click()
    page.locator("#first-nodes a").click()
    page.reload()
    expect(page.get_by_role("dialog", name="with-gpus")).to_contain_text("default/train")
    page.keyboard.press("Escape")
    expect(page.locator("#range")).to_have_text("16 to 30 of 1,111")
    expect(page.locator("#fleet")).to_have_text("1 node, 100% requested")
    expected = chosen | typed | {"page": "2"}
    assert dict(parse_qsl(urlsplit(page.url).query)) == expected
    assert {name: page.input_value(f"#{name}") for name in CHOICES} == dict.fromkeys(CHOICES, "") | expected


def test_every_pending_pod_can_be_reached_by_pages_filters_or_a_part_of_its_name(page):
    shown, names = page.locator("#range"), page.locator("#pending tbody a")
    expect(shown).to_have_text("1 to 15 of 3,000")
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text([f"batch/report-{index}" for index in range(12, 27)])
    page.fill("#page", "999")
    page.press("#page", "Enter")
    expect(shown).to_have_text("2,986 to 3,000 of 3,000")
    expect(names.last).to_have_text("ml/big-model-16")
    expect(page.locator("#page")).to_have_value("200")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()

    page.get_by_role("link", name="List 18 pods").click()
    expect(shown).to_have_text("1 to 15 of 18")
    page.select_option("#namespace", "default")
    expect(names).to_have_text(["default/huge"])
    page.select_option("#reason", "")
    expect(names).to_have_text(["default/huge", "default/stray", "default/gated"])
    page.select_option("#namespace", "")
    page.fill("#search", "ORT-2979")
    expect(names).to_have_text(["batch/report-2979"])
    names.click()
    expect(page.get_by_role("dialog", name="batch/report-2979")).to_contain_text("example.com/quota")


def test_unschedulable_has_one_count_on_the_screen(page):
    """The queue keeps the pod with a missing profile among its unschedulable ones, but its status is another."""
    expect(page.locator("#figures")).to_contain_text("18 unschedulable")
    expect(page.locator("#reasons h3", has_text="Unschedulable")).to_contain_text("List 18 pods")
    expect(page.locator("#backlog header")).to_contain_text("Unschedulable 18Gated 2,981MissingObject 1")


def test_pending_pods_are_grouped_by_reason_and_open_their_explanations(page):
    reasons = page.locator("#reasons")
    for reason, name in ("Unschedulable", "huge"), ("Gated", "gated"), ("MissingObject", "stray"):
        expect(reasons.locator("> div", has=page.locator("h3", has_text=reason))).to_contain_text(f"default/{name}")
    reasons.get_by_role("link", name="default/huge").click()
    for text in ("4,997 nodes: Insufficient cpu", "needs 64 CPU", "team=ml:NoSchedule on 1", "Nearest misses"):
        expect(page.get_by_role("dialog")).to_contain_text(text)
    page.keyboard.press("Escape")
    page.get_by_label("Pod to explain").fill("train")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("dialog")).to_contain_text("Why there, as recorded")


def test_bindings_show_in_the_charts_and_by_worker(page, site):
    expect(page.locator("#workers tbody tr")).to_have_count(2)
    numbers = count()

    def has_moved():
        site.deployment.outside.send(pod(name := f"web-{next(numbers)}"))
        site.deployment.outside.node_of(name)
        legends = page.locator("#rate header, #latency header").all_inner_texts()
        return re.search(r"bindings/s\s[0.]*[1-9]", legends[0]) and re.search(r"median\s[\d.]+ m?s", legends[1])

    site.deployment.wait("the charts to move", has_moved)
    for chart in ("rate", "latency", "backlog"):
        assert page.locator(f"#{chart} .curve").first.evaluate("(curve) => curve.getTotalLength()") > 0
    bound, cells = len(site.deployment.outside.bindings()), page.locator("#workers td:nth-child(4)")
    site.deployment.wait("every binding to show", lambda: sum(map(int, cells.all_inner_texts())) == bound)


def test_markup_that_users_send_is_shown_as_text(page, site):
    for panel in ("#reasons", "#pending"):
        expect(page.locator(panel)).to_contain_text(f"scheduler {MARKUP}")
    for address, texts in {
        "pod=default/stray": [f"profile scheduler {MARKUP}"],
        "pod=default/full": [f"message {MARKUP}"],
        "node=node-0": [f"reason {MARKUP}", f"message {MARKUP}"],
        f"pod={MARKUP}": ["not valid", MARKUP],
        f"node={MARKUP}": ["not valid", MARKUP],
    }.items():
        page.goto(f"{site.url}/#{address}")
        for text in texts:
            expect(page.get_by_role("dialog")).to_contain_text(text)
        assert page.locator("#injected, img[onerror]").count() == 0
    page.goto(f"{site.url}/?{urlencode(dict.fromkeys(CHOICES, MARKUP))}")
    expect(page.locator("#fleet")).to_have_text("No node matches")
    expect(page.locator("#pending")).to_contain_text("No pending pod matches")
    expect(page.locator("#zone")).to_have_value(MARKUP)
    assert page.locator("#injected, img[onerror]").count() == 0


def marked(value, key=""):
    """With markup after each text, and after each key that is a user's."""
    if isinstance(value, list):
        return [marked(each) for each in value[:50]]
    if isinstance(value, dict):
        users = key in OPEN_KEYED
        return {name + MARKUP * users: marked(each, name) for name, each in value.items()}
    return value + MARKUP if isinstance(value, str) and value else value


def test_names_and_labels_would_be_text_even_if_the_services_let_markup_through(page, site):
    """They refuse such names, so here the markup is added to their real answers on the way."""

    def add_markup(route):
        response = route.fetch()
        route.fulfill(status=response.status, json=marked(response.json()))

    page.route("**/api/*", add_markup)
    page.reload()
    named = {"#pending": "default/huge", "#reasons": "default/huge", "#resource": "cpu", "#namespace": "batch"}
    for selector, text in (named | {"#zone": "a", "#workers": "", "#prefix": "", "#backlog": "Gated"}).items():
        expect(page.locator(selector)).to_contain_text(text + MARKUP)
    page.locator("canvas").press("Home")
    expect(page.locator("#tip")).to_contain_text(f"node-1{MARKUP}")
    for address, texts in {
        "node=node-0": [f"rack{MARKUP}=r7{MARKUP}", f"default/full{MARKUP}"],
        "node=node-2": [f"team=ml:NoSchedule{MARKUP}"],
        "pod=huge": [f"Insufficient cpu{MARKUP}", f"team=ml:NoSchedule{MARKUP}", f"node-0{MARKUP}"],
        "pod=train": [f"with-gpus{MARKUP}", f"NodeResourcesFit{MARKUP}"],
    }.items():
        page.goto(f"{site.url}/#{address}")
        for text in texts:
            expect(page.get_by_role("dialog")).to_contain_text(text)
        assert page.locator("#injected, img[onerror]").count() == 0
    page.unroute_all(behavior="ignoreErrors")


def broken_words(page):
    """Those on more than one line, but for any that is too long for a phone's line."""
    return page.evaluate(r"""() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
        while (texts.nextNode()) {
            for (const { 0: word, index } of texts.currentNode.data.matchAll(/\S+/g)) {
                range.setStart(texts.currentNode, index);
                range.setEnd(texts.currentNode, index + word.length);
                const lines = new Set([...range.getClientRects()].map(({ top }) => top));
                if (lines.size > 1 && word.length < 40) broken.push(word);
            }
        }
        return broken;
    }""")


def test_on_a_phone_no_word_breaks_and_nothing_scrolls_sideways(page, site):
    wait_for_map(page)
    page.locator("canvas").press("End")
    page.keyboard.press("Tab")
    page.set_viewport_size({"width": 360, "height": 800})
    for address, text in {
        "node=node-3": "memory=95.37Mi",
        "node=node-10.rack-7.a-long-host-name.example.com": "example.com/role",
        "pod=ml/big-model-3": "Nearest misses",
        "pod=train": "NodeResourcesFit",
    }.items():
        page.goto(f"{site.url}/#{address}")
        expect(page.locator("#details")).to_contain_text(text)
        assert broken_words(page) == []
        overflowing = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText)"
        assert page.locator("html, dialog, .scrolls").evaluate_all(overflowing) == []
