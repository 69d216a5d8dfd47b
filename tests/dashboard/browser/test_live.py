"""The page follows a small cluster's changes, and agrees with `asched get`."""

import re
import subprocess
import sys
from itertools import groupby, islice

import pytest
from playwright.sync_api import expect

from benchmarks.wire import Wire
from tests.dashboard.browser.charts import readings
from tests.dashboard.site import Site
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S, QUICK, Deployment


@pytest.fixture(scope="module")
def site(server):
    with Deployment(server, config=QUICK) as deployment:
        site = Site(deployment)
        deployment.start_all()
        yield site


def get(site, *arguments):
    """The rows that `asched get` prints, by name."""
    command = [sys.executable, "-m", "asched_services", "get", *arguments, *site.deployment.connection_options]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    headings, *rows = (re.split(r"\s{2,}", line) for line in lines)
    return {row[0]: dict(zip(headings, row, strict=False)) for row in rows}


def cells(page, first):
    return page.locator("#details tr", has_text=re.compile(f"^{first}")).locator("td")


def test_an_open_pod_follows_its_life(page, site):
    outside, status = site.deployment.outside, page.locator("#status")
    waiter = pod("waiter", uid="w", nodeSelector={"for": "waiter"})
    outside.send(waiter)
    page.goto(f"{site.url}/#pod=waiter")
    expect(status).to_have_text("Unschedulable")

    outside.send(node("late", labels={"for": "waiter"}))
    expect(status).to_have_text("Bound on late")
    expect(page.locator("#details")).to_contain_text("Why there, as recorded")

    outside.send(waiter | {"metadata": waiter["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    expect(status).to_have_text("Terminating on late")
    expect(status.locator(".badge")).not_to_have_class(re.compile("green"))

    outside.delete(waiter)
    expect(page.get_by_role("dialog")).to_contain_text("This pod no longer exists")
    expect(status).to_have_count(0)


def test_an_open_node_follows_its_changes_until_it_is_deleted_and_back(page, site):
    outside, status = site.deployment.outside, page.locator("#status")
    outside.send(node("brief"))
    page.goto(f"{site.url}/#node=brief")
    expect(status).to_have_text("Ready")

    outside.send(pod("guest", cpu="1", node="brief"))
    expect(cells(page, "CPU").last).to_have_text("1/4")

    outside.delete(node("brief"))
    expect(page.get_by_role("dialog")).to_contain_text("This node no longer exists")
    expect(status).to_have_count(0)

    outside.send(node("brief", unschedulable=True))
    expect(status.locator(".badge")).to_have_text(["Ready", "SchedulingDisabled"])


def test_numbers_and_states_are_those_of_asched_get(page, site):
    down = node("down", cpu="128", unschedulable=True)
    down["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    stays = {"node": "down", "tolerations": [{"operator": "Exists"}]}
    site.deployment.outside.send(
        down,
        pod("big", cpu="127600m", memory="100000000", **stays),
        pod("leaving", memory="1Gi", metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}, **stays),
    )
    page.goto(f"{site.url}/?find=down#node=down")
    expect(cells(page, "default/leaving").nth(1)).to_have_text("Terminating")

    printed = get(site, "nodes")["down"]
    assert (printed["STATUS"], printed["CPU"]) == ("NotReady,SchedulingDisabled", "127.6/128")
    expect(page.locator("#status .badge")).to_have_text(printed["STATUS"].split(","))
    for resource in ("CPU", "Memory", "Pods"):
        expect(cells(page, resource).last).to_have_text(printed[resource.upper()])
    expect(cells(page, "CPU").nth(2)).to_have_text("99.7%")

    pods = get(site, "pods", "--node", "down", "-o", "wide")
    assert (list(pods), pods["big"]["REQUESTS"]) == (["big", "leaving"], "cpu=127.6,memory=95.37Mi")
    for name, row in pods.items():
        _, state, _, requests = cells(page, f"default/{name}").all_inner_texts()
        assert (state, requests.replace(" ", "")) == (row["STATUS"], row["REQUESTS"])

    page.keyboard.press("Escape")
    expect(page.locator("#fleet")).to_have_text("1 node, 99.7% requested")
    page.locator("canvas").press("Home")
    expect(page.locator("#tip")).to_contain_text("down NotReadySchedulingDisabledCPU 127.6/128")


def test_a_burst_stays_a_burst_while_a_hidden_tab_does_not_ask(page, site):
    deployment, outside = site.deployment, site.deployment.outside

    def wait_for_samples():
        with Wire(deployment.server.port, f"{deployment.prefix}.query.status", timeout_s=PATIENCE_S) as wire:
            assert len(list(islice(wire.messages(), 3))) == 3

    outside.send(node("roomy", pods=500, labels={"for": "burst"}))
    expect(page.locator("#health")).to_have_text("Live")
    page.route("**/api/**", lambda route: route.abort())
    expect(page.locator("#health")).to_have_text("Offline")
    wait_for_samples()
    outside.send({"kind": "PodList", "items": [pod(f"burst-{n}", nodeSelector={"for": "burst"}) for n in range(400)]})
    outside.node_of("burst-399")
    wait_for_samples()
    page.unroute_all()
    expect(page.locator("#health")).to_have_text("Live")

    rates = [float(found[1]) for text in readings(page, "rate") if (found := re.match(r"bindings/s ([\d.]+)", text))]
    assert [busy for busy, _ in groupby(rate > 10 for rate in rates)] == [False, True, False]
    # Steps have no slanted line, which would show values that were never measured.
    curves = page.locator(".curve").evaluate_all("(curves) => curves.map((curve) => curve.getAttribute('d'))")
    assert set(re.findall("[A-Za-z]", "".join(curves))) == set("MVH")


def test_charts_have_times_on_their_axis_and_values_under_the_pointer_or_keys(page, site):
    site.deployment.outside.send(pod("gated", schedulingGates=[{"name": "example.com/quota"}]))
    chart, tip = page.locator("#backlog svg"), page.locator("#backlog .tip")
    expect(page.locator("#backlog header")).to_contain_text("Gated 1")
    ticks = chart.locator(".tick").all_text_contents()
    assert len(set(ticks)) >= 2
    assert all(re.fullmatch(r"\d\d:\d\d(:(00|15|30|45))?", tick) for tick in ticks)
    chart.hover(position={"x": chart.bounding_box()["width"] - 2, "y": 50})
    expect(tip).to_have_text(re.compile(r"\d\d:\d\d:\d\d Queued 0Unschedulable 0Gated 1"))
    page.locator("h1").hover()
    expect(tip).to_be_empty()
    chart.press("Home")
    expect(tip).to_contain_text("No data")


def test_a_frozen_dashboard_shows_in_the_page_and_in_an_open_node_and_leaves_a_gap(page, site):
    site.deployment.outside.send(node("watched"))
    page.goto(f"{site.url}/#node=watched")
    expect(page.locator("#status")).to_have_text("Ready")
    expect(page.locator("#rate .curve")).not_to_have_count(0)
    site.process.pause()
    try:
        for notices in ("#notices", "#details-notice"):
            expect(page.locator(notices)).to_contain_text(re.compile("own process does not answer.*nothing for 3 s"))
        expect(page.locator("#health")).to_have_text("Offline")
        expect(page.locator("#details")).to_have_class("stale")
        page.wait_for_timeout(2500)  # With those 3 s, longer than a sample may be.
    finally:
        site.process.resume()
    expect(page.locator("#health")).to_have_text("Live")
    expect(page.locator("#details-notice")).to_be_empty()
    site.deployment.wait("a gap between samples", lambda: "No data" in readings(page, "rate")[1:-1])
