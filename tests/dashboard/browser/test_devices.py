"""A node's GPUs, device by device."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import Site
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.services import QUICK, Deployment


@pytest.fixture
def site(server):
    with Deployment(server, config=QUICK, patient=True) as deployment:
        site = Site(deployment)
        outside = deployment.start_all(workers=1).outside
        outside.send(gpu_node("trainer", 3))
        for name, gpus in {"whole": 1, "left": 0.4, "right": 0.45}.items():
            outside.send(gpu_pod(name, gpus))
            outside.node_of(name)
        yield site


def test_a_node_shows_each_gpu_with_its_pods_and_what_is_stranded(page, site):
    page.goto(f"{site.url}/#node=trainer")
    devices = page.locator(".devices")
    expect(devices.locator("tbody tr")).to_have_text(["0100%default/whole", "185%default/left, default/right", "20%"])
    expect(devices).to_contain_text("Stranded: 0.15 ")
    devices.get_by_role("link", name="default/right").click()
    expect(page.locator("dialog")).to_contain_text("0.45")
