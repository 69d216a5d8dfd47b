"""docs/operations.md and Prometheus's configuration keep up with the code."""

import re
from pathlib import Path

import click
import pytest
import yaml
from prometheus_client import Counter
from prometheus_client.metrics import MetricWrapperBase

from asched.objects import limits
from asched_services.cli import run
from asched_services.runtime import metrics

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/operations.md").read_text()
[GROUP] = yaml.safe_load((ROOT / "services/deploy/alerts.yml").read_text())["groups"]

METRICS = {
    next(iter(each.collect())).name + "_total" * isinstance(each, Counter)
    for each in vars(metrics).values()
    if type(each) is metrics.PodHistogram or isinstance(each, MetricWrapperBase)
}
OPTIONS = {
    name for each in run.command.params if isinstance(each, click.Option) for name in each.opts + each.secondary_opts
}


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        pytest.param(r"`(--[a-z-]+)`", OPTIONS | {"--seed"}, id="options"),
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
