"""What is kept for plugins, which changes wake the pods that they refused, and how the binder applies them."""

import json

import pytest
from msgspec import Raw

from asched.config.configuration import load_configuration
from asched.objects import limits
from asched.objects.parse import parse_manifest, parse_message, parse_report
from asched.plugin import Plugin, Reads
from asched_services.bridge.stripping import Stripper
from tests.support.manifests import configuration, profile
from tests.support.rig import Rig, deleted
from tests.user_plugins.builders import enabling, node, pod, profile_with


class Cool(Plugin):
    reads = Reads(pod_annotations=["tier"], node_annotations=["tier"], node_status=["heat"])

    def filter(self, pod, node):
        return node.status.get("heat", 0) < 50 or "tier" in node.annotations or "chilled" in node.labels


class Paired(Plugin):
    reads = Reads(pod_annotations=["tier"], node_pods=True)

    def filter(self, pod, node):
        return [other.annotations.get("tier") for other in node.pods] == ["a"]


KEPT = load_configuration(enabling(Cool)).plugin_inputs
NOTES = {"tier": "a", "secret": "hunter2"}
NOTED_NODE, NOTED_POD = node("a", NOTES, status={"heat": 1, "secret": "hunter2"}), pod("web", NOTES, priority=0)
HUGE = "x" * (limits.PLUGIN_VALUE_BYTES + 1)


def read(manifest, inputs=KEPT):
    (parsed,) = parse_message(json.dumps(manifest).encode(), nodes=manifest["kind"] == "Node", inputs=inputs)
    return parsed


def test_only_what_is_declared_is_kept():
    report = parse_report(json.dumps({"type": "STATUS", "object": NOTED_NODE}).encode(), "a", KEPT)
    assert read(NOTED_NODE).annotations == read(NOTED_POD).shape.spec.annotations == (("tier", "a"),)
    assert read(NOTED_NODE).status.fields == report.status.fields == (("heat", b"1"),)


@pytest.mark.parametrize(
    "config", [None, configuration(profile(args={f"{__name__}:Cool": {}}))], ids=["built in", "configured, not enabled"]
)
def test_nothing_is_kept_unless_a_plugin_is_enabled(config):
    assert load_configuration(config).plugin_inputs is None
    assert read(NOTED_NODE, None) == read(node("a"), None)
    assert read(NOTED_POD, None).shape is read(pod("web", priority=0), None).shape


def test_a_value_said_again_in_another_form_is_no_change():
    one, other = node("a", status={"heat": {"x": 1, "y": 2}}), node("a", status={"heat": {"y": 2, "z": None, "x": 1}})
    assert read(one) == parse_manifest("Node", other, as_kubelet=True, inputs=KEPT)


@pytest.mark.parametrize(
    ("manifest", "error"),
    [
        (pod("web", {"tier": HUGE}), r"metadata.annotations\[tier\]: has 16385 bytes; the limit"),
        (node("a", {"tier": HUGE}), r"metadata.annotations\[tier\]: has 16385 bytes; the limit"),
        (node("a", status={"heat": HUGE}), "status.heat: has 16387 bytes; the limit"),
        (pod("web", {"tier": 1}), r"metadata.annotations\[tier\]: must be a string"),
        (node("a", status={"heat": object()}), "status.heat: .* is not JSON"),
        (node("a", status={"heat": "\ud800"}), "not valid Unicode"),
    ],
)
def test_a_value_that_cannot_be_kept_refuses_its_object(manifest, error):
    with pytest.raises(ValueError, match=error):
        parse_manifest(manifest["kind"], manifest, inputs=KEPT)


def stripped(manifest):
    stripper = Stripper({"default-scheduler", ""}, own_victims=True, other_victims=True, inputs=KEPT)
    return stripper.strip(manifest["kind"], Raw(json.dumps(manifest))).manifest


@pytest.mark.parametrize("manifest", [NOTED_NODE, NOTED_POD], ids=["node", "pod"])
def test_the_bridge_passes_on_what_is_declared_and_no_more(manifest):
    assert b"hunter2" not in stripped(manifest)
    assert read(json.loads(stripped(manifest))) == read(manifest)


def test_the_bridge_still_counts_a_running_pod_whose_annotation_is_too_large():
    counted = read(json.loads(stripped(pod("web", {"tier": HUGE}, node="a", cpu="1"))))
    assert (counted.node, counted.shape.spec.requests) == ("a", {"cpu": 1000})


def hot(annotations=None, heat=90, **fields):
    return node("a", annotations, status={"heat": heat}, **fields)


@pytest.mark.parametrize(
    ("plugin", "change", "wakes"),
    [
        pytest.param(Cool, hot(heat=10), True, id="a status field"),
        pytest.param(Cool, hot({"tier": "a"}), True, id="an annotation"),
        pytest.param(Cool, hot(labels={"chilled": "yes"}), True, id="a label"),
        pytest.param(Cool, node("b"), True, id="a new node"),
        pytest.param(Cool, hot(heat=80), False, id="not a change that is too small"),
        pytest.param(Cool, deleted("Pod", "old"), False, id="not pods, if it reads none"),
        pytest.param(Paired, deleted("Pod", "old"), True, id="a pod that leaves"),
        pytest.param(Paired, pod("new", node="a"), True, id="a pod that arrives"),
        pytest.param(Paired, pod("old", {"tier": "a"}, node="a"), True, id="a running pod's annotation"),
        pytest.param(Paired, pod("old", node="a", status={"phase": "Running"}), False, id="not a pod's phase"),
        pytest.param(Paired, hot(unschedulable=True), False, id="not what it cannot see"),
    ],
)
def test_a_refused_pod_is_woken_by_what_the_plugin_reads(plugin, change, wakes):
    rig = Rig(hot(), pod("old", node="a"), pod("web"), profiles=[profile_with(plugin)])
    assert (rig.settle(), rig.settle(20)) == (["web"], [])
    rig.send(change)
    assert rig.settle(20) == ["web"] * wakes


def test_a_status_report_wakes_a_refused_pod_and_leaves_the_annotations():
    rig = Rig(hot(), node("b", {"tier": "a"}, unschedulable=True), pod("web"), profiles=[profile_with(Cool)])
    rig.settle()
    rig.report("a", hot(heat=10))
    rig.report("b", node("b"))
    rig.settle(20)
    assert (rig["web"].node, rig.state.nodes["b"].annotations) == ("a", (("tier", "a"),))


def test_the_binder_refuses_a_proposal_that_a_report_overtook():
    rig = Rig(hot(heat=10), pod("web"), profiles=[profile_with(Cool)])
    proposal = rig.propose()
    rig.report("a", hot())
    (outcome,) = rig.commit(proposal)
    assert (proposal.steps[0].node, outcome.steps, rig["web"].node) == ("a", [], "")
