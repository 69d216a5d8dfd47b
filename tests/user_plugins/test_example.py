"""examples/plugins, found by its entry points, wherever asched decides."""

import re
from pathlib import Path

import pytest
import yaml

from asched.commit.worker import Worker
from asched.objects.node import Node
from tests.support.clusters import scheduler_with
from tests.support.commands import asched, asched_json, saved
from tests.support.services import PATIENCE_S, QUICK, Deployment
from tests.user_plugins.builders import TEAM, TEAMS, node, pod

ROOT = Path(__file__).parents[2]
EXAMPLE, MANUAL = ROOT / "examples" / "plugins", (ROOT / "docs" / "plugins.md").read_text()
*NODES, WEB, TRAIN = yaml.safe_load_all((EXAMPLE / "cluster.yaml").read_text())
CLUSTER, CONFIG = ("-f", EXAMPLE / "cluster.yaml"), ("--config", EXAMPLE / "config.yaml")
DEDICATED = "node(s) were dedicated to other teams"
TRANSCRIPTS = dict(re.findall(r"```console\n\$ asched ([^\n]*)\n(.*?)```", MANUAL, re.DOTALL))


def using(name, cpu):
    return node(name, status={"usage": {"cpu": cpu, "memory": 0}})


def test_scheduler_scores_by_load_and_filters_by_annotation(example):
    scheduler = scheduler_with(*NODES, node("silent"), using("garbled", "lots"), using("over", 9), config=example)
    found = scheduler.explain(WEB)
    assert found.scores["MeasuredLoad"] == {"busy": 50, "calm": 375, "silent": 250, "garbled": 250, "over": 0}
    assert found.rejected == {"idle": [DEDICATED]}
    assert [scheduler.schedule(each).node for each in (WEB, TRAIN)] == ["calm", "idle"]


@pytest.mark.parametrize("option", ["--config", "--compare"])
def test_simulate_keeps_what_either_configuration_reads(example, option):
    result = asched_json("simulate", *CLUSTER, option, EXAMPLE / "config.yaml")
    bindings = (result if option == "--config" else result["compared"])["bindings"]
    assert {each["pod"]: each["node"] for each in bindings} == {"default/web": "calm", "default/train": "idle"}


@pytest.mark.parametrize(("annotations", "nodes"), [({}, set()), ({TEAM: "vision"}, {"idle", "idle-new-1"})])
def test_added_nodes_and_counted_pods_have_their_models_annotations(example, tmp_path, annotations, nodes):
    model = saved(tmp_path / "model.yaml", pod("model", annotations, cpu="3"))
    result = asched_json("simulate", *CLUSTER, *CONFIG, "--add-nodes", 1, "idle", "--how-many", model)
    assert set(result["capacity"]["nodes"]) == {"busy", "calm"} | nodes


def test_the_manual_shows_what_the_commands_print(example, monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    assert TRANSCRIPTS
    for command, shown in TRANSCRIPTS.items():
        assert asched(*command.split()).output == shown


def test_the_manuals_first_plugin_works(tmp_path, monkeypatch):
    source, config = (re.search(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("python", "yaml"))
    (tmp_path / "cool.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    nodes = [node(f"at-{celsius}", status={"celsius": celsius}) for celsius in (35, 71)]
    found = scheduler_with(*nodes, config=yaml.safe_load(config)).explain(pod("web"))
    assert (found.rejected, found.scores["Cool"]) == ({"at-71": ["node(s) were too hot"]}, {"at-35": 2 * 50})


@pytest.mark.server
def test_a_report_of_new_usage_changes_where_the_services_send_the_next_pod(example, nats_server, tmp_path):
    with Deployment(nats_server, config=QUICK | example) as deployment:
        outside = deployment.start_all().outside
        outside.send(*NODES, WEB, TRAIN)
        assert (outside.node_of("web"), outside.node_of("train")) == ("calm", "idle")
        for name, cpu in (("calm", "3900m"), ("busy", "100m")):
            outside.store(f"reports.{name}", {"type": "STATUS", "object": using(name, cpu)})
        outside.send(pod("next"))
        assert outside.node_of("next") == "busy"
        unsent = saved(tmp_path / "pod.yaml", pod("unsent", {TEAM: "vision"}))
        report = asched_json("explain", "unsent", "-f", unsent, *deployment.connection_options, "--timeout", PATIENCE_S)
        load = report["plugins"].index("MeasuredLoad")
        assert (report["feasible"][0]["node"], report["feasible"][0]["scores"][load]) == ("idle", 500)


def miss_changes_to_nodes():
    observe = Worker.observe

    def observe_the_rest(self, entry, changes):
        observe(self, entry, [(old, new) for old, new in changes if not isinstance(old, Node)])

    Worker.observe = observe_the_rest


@pytest.mark.server
def test_the_binder_enforces_the_filter_on_a_stale_worker(example, nats_server):
    with Deployment(nats_server, config=QUICK | example) as deployment:
        for service in ("intake", "nodes", "queue", "binder"):
            deployment.start(service)
        deployment.start("worker", patch=miss_changes_to_nodes)
        deployment.wait_until_ready()
        outside = deployment.outside
        outside.send(node("a"), pod("first"))
        assert outside.node_of("first") == "a"
        outside.send(node("a", {TEAMS: "vision"}), pod("second"))
        assert outside.event("second")["message"] == f"the binder refused: a: {DEDICATED}"
        assert outside.bindings() == [("first", "a")]
