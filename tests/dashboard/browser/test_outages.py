"""What the page says while parts are away."""

import pytest
from playwright.sync_api import expect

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
    expect(page.locator("#pending")).to_have_text("No pod is waiting.")

    deployment.start("binder")
    deployment.start("worker")
    deployment.outside.send(node("a"), pod("web", cpu="1"))
    expect(page.locator("#fleet")).to_have_text("1 node, 25% requested")
    expect(health).to_have_text("Live")
    expect(notices).to_be_empty()

    deployment.server.stop()
    expect(notices).to_contain_text("NATS is away")
    expect(notices).to_contain_text("What is shown is from")
    expect(page.locator("#fleet")).to_have_text("1 node, 25% requested")

    assert site.process.stop() == 0
    expect(notices).to_contain_text("The dashboard's own process does not answer")
