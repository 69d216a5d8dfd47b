"""Every query of the Grafana dashboard, against a real Prometheus that scrapes real services."""

import json
import math
import re
import shutil
from itertools import count
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from conformance.processes import free_port
from tests.support.fleets import share_a_fleet
from tests.support.manifests import GPU, pod
from tests.support.processes import process_group
from tests.support.services import Deployment

ROOT = Path(__file__).parents[3]
DASHBOARD = json.loads((ROOT / "services/deploy/grafana/asched.json").read_text())
QUERIES = {
    f"{panel['title']}: {target['legendFormat']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}
VARIABLES = {"$__rate_interval": "5m", "$resource": GPU, "$queue": ".+"}


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    """Asks Prometheus' API, once it has seen pods being bound."""
    program = shutil.which("prometheus")
    assert program, "this test needs prometheus on the PATH"
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"

    def ask(path, **parameters):
        with urlopen(f"http://{address}/api/v1/{path}?{urlencode(parameters)}") as reply:
            return json.load(reply)["data"]

    with Deployment(server) as deployment:
        share_a_fleet(deployment.start_all(standbys=1))
        targets = [
            {
                "targets": [f"127.0.0.1:{each.logged('Starting')[0]['metrics_port']}"],
                "labels": {"service": each.service},
            }
            for each in deployment.running()
        ]
        job = {"job_name": "asched", "scrape_interval": "1s", "static_configs": targets}
        (folder / "config.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        options = (
            f"--config.file={folder}/config.yml",
            f"--storage.tsdb.path={folder}",
            f"--web.listen-address={address}",
        )
        numbers = count()

        def has_seen_bindings():
            deployment.outside.send(pod(name := f"web-{next(numbers)}"))
            deployment.outside.node_of(name)
            deployment.outside.delete(pod(name))
            rising = "asched_queue_wait_seconds_count", "asched_bindings_total", "scheduler_schedule_attempts_total"
            try:
                seen = all(ask("query", query=f"increase({each}[5m]) > 0")["result"] for each in rising)
                return seen and not ask("query", query="count_over_time(up[5m]) < 2")["result"]
            except (HTTPError, OSError):  # It is still starting.
                return False

        with process_group([program, *options], {}, folder / "log"):
            deployment.wait("Prometheus to see bindings", has_seen_bindings)
            yield ask


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_each_query_returns_a_number(prometheus, query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    values = [float(series["value"][1]) for series in prometheus("query", query=query)["result"]]
    assert any(map(math.isfinite, values))


def test_each_variable_has_values(prometheus):
    found = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        found[variable["name"]] = prometheus(f"label/{label}/values", **{"match[]": metric})
    assert GPU in found["resource"]
    assert found["queue"] == ["default", "research", "speech", "vision"]


def test_utilisation_counts_a_pod_once_however_deep_its_queue(prometheus):
    result = prometheus("query", query=QUERIES["Utilisation: {{resource}}"])["result"]
    assert {series["metric"]["resource"]: float(series["value"][1]) for series in result}[GPU] == 3.5 / 4


def test_compose_mounts_files_that_exist():
    mounts = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["grafana"]["volumes"]
    assert {ROOT / mount.partition(":")[0] for mount in mounts} == set((ROOT / "services/deploy/grafana").iterdir())
