"""docs/operations.md and Prometheus's configuration keep up with the code, and the pages' links lead somewhere."""

import re
from pathlib import Path

import click
import pytest
import yaml
from prometheus_client import Counter
from prometheus_client.metrics import MetricWrapperBase

from asched.objects import limits
from asched.queue.accounts import Accounts
from asched_services.cli import run
from asched_services.queue_metrics import QueueMeter
from asched_services.runtime import metrics
from tests.support.rig import Log
from tests.support.sharing import queue

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/operations.md").read_text()
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md")),
    *(ROOT / folder / "README.md" for folder in ("benchmarks", "conformance", "examples")),
    *sorted(ROOT.glob("docs/*.md")),
]
[GROUP] = yaml.safe_load((ROOT / "services/deploy/alerts.yml").read_text())["groups"]

METRICS = {
    next(iter(each.collect())).name + "_total" * isinstance(each, Counter)
    for each in vars(metrics).values()
    if type(each) is metrics.PodHistogram or isinstance(each, MetricWrapperBase)
}
_QUEUES = Log()
_QUEUES.send(queue("team"))
METRICS |= {
    family.name + "_total" * (family.type == "counter")
    for family in QueueMeter(_QUEUES.state).families(Accounts(_QUEUES.state))
}
OPTIONS = {
    name for each in run.command.params if isinstance(each, click.Option) for name in each.opts + each.secondary_opts
}


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        pytest.param(r"`(--[a-z-]+)`", OPTIONS, id="options"),
        pytest.param(r"`((?:asched|scheduler|rest_client)_\w+)`", METRICS, id="metrics"),
        pytest.param(r"`(Asched\w+)`", {rule["alert"] for rule in GROUP["rules"]}, id="alerts"),
    ],
)
def test_the_manual_names_each_and_no_other(pattern, names):
    assert set(re.findall(pattern, MANUAL)) == names


def test_the_manual_states_the_value_of_each_limit():
    stated = {int(value.replace(",", "")) for value in re.findall(r"^\|[^|]+\| ([\d,]+) \|$", MANUAL, re.MULTILINE)}
    assert stated == {value for name, value in vars(limits).items() if name.isupper()}


def test_alerts_use_only_metrics_that_exist():
    used = {name for rule in GROUP["rules"] for name in re.findall(r"(?:asched|scheduler)_\w+", rule["expr"])}
    assert used
    assert used <= METRICS


def test_prometheus_scrapes_each_service_of_the_compose_file():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    [job] = yaml.safe_load((ROOT / "services/deploy/prometheus.yml").read_text())["scrape_configs"]
    assert set(job["dns_sd_configs"][0]["names"]) == {name for name, each in services.items() if "build" in each}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}, path


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
