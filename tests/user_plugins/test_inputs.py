"""What was not kept for a plugin is never taken for what is absent."""

import json

import pytest

from asched.explain.report import report
from asched.objects.parse import parse_message, parse_report
from asched.plugin import Plugin, Reads
from asched.state.records import INTAKE, NODES
from tests.support.rig import Rig
from tests.user_plugins.builders import node, pod, profile_with


class Untiered(Plugin):
    """It takes absence for a yes, as many plugins do."""

    reads = Reads(pod_annotations=["tier"], node_annotations=["tier"], node_status=["heat"], node_pods=True)

    def filter(self, pod, node):
        return not (node.annotations or node.status or any(each.annotations for each in (pod, *node.pods)))


class Rating(Plugin):
    reads = Untiered.reads

    def score(self, pod, node):
        return 0


@pytest.fixture(params=[Untiered, Rating])
def name(request):
    return request.param.__name__


@pytest.fixture
def rig(name):
    return Rig(profiles=[profile_with(globals()[name])])


def send_without_the_plugin(rig, manifest):
    nodes = manifest["kind"] == "Node"
    rig.append(NODES if nodes else INTAKE, *parse_message(json.dumps(manifest).encode(), nodes=nodes))


def waiting(rig):
    rig.settle(20)
    assert not rig["web"].node
    return rig["web"].failure.message


def placed_after(rig, *manifests):
    rig.send(*manifests)
    rig.settle(20)
    return rig["web"].node


def test_a_pod_waits_until_it_is_sent_again(rig, name):
    rig.send(node("a"))
    send_without_the_plugin(rig, pod("web", uid="1"))
    assert waiting(rig) == f"send the pod again: it was stored without what plugin {name} reads: tier"
    assert placed_after(rig, pod("web", uid="1")) == "a"


def test_a_node_is_refused_until_it_is_sent_again(rig, name):
    send_without_the_plugin(rig, node("a"))
    rig.send(pod("web"))
    assert f"1 node(s) were stored without what plugin {name} reads (send them again)" in waiting(rig)
    rig.report("a", node("a"))
    waiting(rig)
    (group,) = report(rig.binder.engine, rig.state, rig["web"]).refused
    assert "the annotation tier" in group.detail and "status.heat" in group.detail
    assert placed_after(rig, node("a")) == "a"


@pytest.mark.parametrize("cpu", ["1", "4"], ids=["with room", "full"])
def test_a_placed_pod_bars_its_node_and_is_not_evicted_for_it(rig, name, cpu):
    rig.send(node("a"))
    send_without_the_plugin(rig, pod("old", uid="1", node="a"))
    rig.send(pod("other", node="a", cpu=cpu), pod("web", cpu="1", priority=9))
    message = waiting(rig)
    assert cpu == "4" or f"had pods stored without what plugin {name} reads" in message
    assert not rig["old"].evicted and not rig["other"].evicted
    rig.send(pod("other", node="a", cpu="1"))
    waiting(rig)
    assert report(rig.binder.engine, rig.state, rig["web"]).refused[0].pods == ["default/old"]
    assert placed_after(rig, pod("old", uid="1", node="a")) == "a"


def test_a_node_that_only_reports_lacks_nothing(rig):
    rig.report("a", node("a"))
    rig.report("a", node("a", cpu="8"))
    assert placed_after(rig, pod("web")) == "a"


def test_a_report_that_was_read_without_the_plugin_leaves_no_stale_field(rig, name):
    rig.send(node("a"))
    hot = {"type": "STATUS", "object": node("a", status={"heat": 90})}
    rig.append(NODES, parse_report(json.dumps(hot).encode(), "a"))
    rig.send(pod("web"))
    assert f"stored without what plugin {name} reads" in waiting(rig)


def test_a_profile_without_the_plugin_needs_none_of_it():
    rig = Rig(profiles=[profile_with(Untiered), {"schedulerName": "plain"}])
    send_without_the_plugin(rig, node("a"))
    send_without_the_plugin(rig, pod("web", uid="1", schedulerName="plain"))
    assert placed_after(rig) == "a"
