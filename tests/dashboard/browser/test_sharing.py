"""Queues, gangs, held room and jobs on the page."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser.test_page import broken_words
from tests.dashboard.site import Site
from tests.support.fleets import share_a_fleet
from tests.support.manifests import GPU
from tests.support.services import Deployment
from tests.support.sharing import queue

TASK = {"name": "task", "image": "task", "command": ["true"], "resources": {"requests": {"cpu": "99"}}}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "sweep"},
    "spec": {
        "completions": 3,
        "parallelism": 3,
        "template": {"spec": {"restartPolicy": "Never", "containers": [TASK]}},
    },
}


@pytest.fixture(scope="module")
def site(server):
    with Deployment(server) as deployment:
        site = Site(deployment)
        deployment.start("controller")
        share_a_fleet(deployment.start_all())
        apply = f"{deployment.prefix}.workloads.apply"
        deployment.wait("the job", lambda: "workload" in deployment.outside.request(apply, {"manifest": JOB}))
        yield site


def cells(page, name):
    return page.locator("#queues tr", has=page.get_by_text(name, exact=True)).locator("td")


def test_a_queues_use_is_drawn_against_its_share_and_limit_and_leads_to_its_pending_pods(page):
    expect(page.locator("#shared-resource")).to_have_text(GPU)
    expect(cells(page, "speech")).to_have_text(
        ["speech", "", "1.5", "1", "\N{EN DASH}", "2", "1", "2 placed, 1 pending"]
    )
    gauge = cells(page, "speech").locator(".gauge")
    whole, borrowed, limit = (each.bounding_box() for each in (gauge, gauge.locator(".amber"), gauge.locator(".limit")))
    ends = [borrowed["x"], borrowed["x"] + borrowed["width"], limit["x"]]
    assert [4 * (end - whole["x"]) / whole["width"] for end in ends] == pytest.approx([1, 1.5, 2], abs=0.05)

    page.get_by_label("Resource of the queues").select_option("cpu")
    expect(cells(page, "vision").nth(6)).to_have_text("2")

    cells(page, "speech").get_by_role("link", name="1 pending").click()
    expect(page.locator("#pending td:first-child")).to_have_text(["audio/over"])
    page.locator("#queue").select_option("research")
    expect(page.locator("#range")).to_have_text("1 to 3 of 3")
    assert "queue=research" in page.url


def test_a_waiting_gang_leads_to_its_explanation_and_its_held_nodes(page):
    expect(page.locator("#held")).to_contain_text("Room on 2 nodes is held for gang ml/train")
    expect(page.locator("#waiting-gangs")).to_contain_text('gang "train" needs 2 pods, and 0 would fit')
    page.locator("#waiting-gangs").get_by_role("link", name="ml/train").click()
    details = page.locator("#details")
    expect(details).to_contain_text("Room is held for its gang on gpu-0, gpu-1. It is expected to start within")
    expect(details).to_contain_text("Its queue, and those above it")
    details.get_by_role("link", name="gpu-1").first.click()
    expect(details).to_contain_text("Room is held here for gang ml/train")
    expect(details).to_contain_text(f"{GPU} by device")


def test_a_job_is_listed_and_opens_with_its_tasks(page):
    expect(page.locator("#jobs td")).to_contain_text(["default/sweep", "Pending", "0/3", "3"])
    page.locator("#jobs").get_by_role("link", name="default/sweep").click()
    expect(page.locator("#details h3")).to_have_text("3 tasks")
    page.locator("#details a").first.click()
    expect(page.locator("#status")).to_have_text("Unschedulable")


def test_on_a_phone_no_word_of_the_new_cards_breaks(page, site):
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto(f"{site.url}/#pod=ml/train-0")
    for selector in "#queues td", "#waiting-gangs a", "#jobs td", "#details td":
        expect(page.locator(selector).first).to_be_visible()
    assert broken_words(page) == []
    overflowing = "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText)"
    assert page.locator("html, dialog, .scrolls, .long").evaluate_all(overflowing) == []


def test_the_card_of_queues_goes_with_the_last_queue(page, site):
    expect(page.locator("#queue")).to_be_visible()
    site.deployment.outside.delete(*map(queue, ("speech", "vision", "research")))
    expect(page.locator("#queues")).to_be_hidden()
    expect(page.locator("#queue")).to_be_hidden()
    expect(page.locator("#health")).to_have_text("Live")
