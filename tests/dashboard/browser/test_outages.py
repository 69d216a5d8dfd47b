"""What the page says while parts are away."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser.charts import readings
from tests.dashboard.site import Site
from tests.support.manifests import node, pod
from tests.support.services import QUICK, Deployment


@pytest.fixture
def site(nats_server):
    nats_server.stop()
    with Deployment(nats_server, config=QUICK) as deployment:
        yield Site(deployment)


def test_the_page_names_what_is_away_and_recovers_by_itself(page, site):
    deployment, notices, health = site.deployment, page.get_by_role("alert"), page.locator("#health")
    expect(notices).to_contain_text("NATS is away")
    expect(health).to_have_text("Offline")

    deployment.server.start()
    deployment.start("intake")
    deployment.start("nodes")
    expect(notices).to_contain_text("no queue is active")

    deployment.start("queue")
    expect(notices).to_contain_text("No worker is running")
    expect(notices).to_contain_text("No binder service is active")
    expect(health).to_have_text("Degraded")
    expect(page.locator("#fleet")).to_have_text("No nodes yet")
    expect(page.locator("#reasons")).to_have_text("No pod is waiting.")

    deployment.outside.send(pod("web", cpu="1"))
    page.locator("#pending").get_by_role("link", name="default/web").click()
    expect(page.locator("#details")).to_contain_text(re.compile("Queued.*no worker is running"))
    page.keyboard.press("Escape")

    deployment.start("binder")
    deployment.start("worker")
    deployment.outside.send(node("a"))
    expect(page.locator("#fleet")).to_have_text("1 node, 25% requested")
    expect(health).to_have_text("Live")
    expect(notices).to_be_empty()

    deployment.server.stop()
    expect(notices).to_contain_text("NATS is away")
    expect(notices).to_contain_text("What is shown is from")
    expect(page.locator("#fleet")).to_have_text("1 node, 25% requested")

    assert site.process.stop() == 0
    expect(notices).to_contain_text("The dashboard's own process does not answer")


def test_the_backlog_does_not_drain_smoothly_through_an_outage(page, site):
    deployment, legend = site.deployment, page.locator("#backlog header")
    deployment.server.start()
    deployment.start("intake")
    deployment.start("queue")
    pods = [pod(f"web-{number}") for number in range(9)]
    deployment.outside.send({"kind": "PodList", "items": pods})
    deployment.wait("the backlog", lambda: readings(page, "backlog")[-1].startswith("Queued 9"))

    deployment.server.stop()
    expect(page.get_by_role("alert")).to_contain_text("NATS is away")
    deployment.server.start()
    deployment.outside.delete(*pods)
    expect(legend).to_contain_text("Queued 0")
    deployment.wait("a new sample", lambda: readings(page, "backlog")[-1].startswith("Queued 0"))
    seen = readings(page, "backlog")
    assert "No data" in seen[seen.index("Queued 9Unschedulable 0") :]
    assert page.locator("#backlog .curve.blue").count() >= 2


def test_a_worker_that_dies_is_announced_and_one_that_is_stopped_is_not(page, site):
    site.deployment.server.start()
    site.deployment.start_all()
    stopped, killed = site.deployment.start("worker"), site.deployment.start("worker")
    workers = page.locator("#workers tbody tr")
    expect(workers).to_have_count(3)
    assert stopped.stop() == 0
    killed.kill()
    expect(page.locator("#notices")).to_contain_text(re.compile(rf"1 worker stopped answering.*-{killed.pid}-"))
    expect(page.locator("#health")).to_have_text("Degraded")
    expect(workers).to_contain_text(["Running", "Silent for"])
    expect(workers).to_have_count(2)
    page.reload()
    expect(page.locator("#notices")).to_contain_text("1 worker stopped answering")
