import pytest

from asched.objects.base import Deletion
from asched.objects.node import NodeStatus
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.objects.reports import NodeReport, PodReport, Release
from tests.objects.builders import container, encode, manifest, node, parse, pod

SEQUENCE = "metadata.annotations[asched.io/sequence]"


def event(kind, item):
    return {"type": kind, "object": item}


def on_pods(message):
    return parse_message(encode(message), nodes=False)


def reported(sequence=None, **status):
    return manifest("Pod", metadata={"uid": "u", "annotations": {"asched.io/sequence": sequence}}, status=status)


@pytest.mark.parametrize(
    "message",
    [
        pod(),
        event("ADDED", pod()),
        event("MODIFIED", pod()),
        {"kind": "List", "items": [pod()]},
        {"kind": "List", "items": [event("ADDED", pod())]},
        {"kind": "PodList", "items": [pod() | {"kind": None}]},
        pod() | {"type": None, "unknown": [1]},
    ],
)
def test_a_manifest_may_come_bare_as_an_event_or_in_a_list(message):
    assert on_pods(message) == [parse(pod())]


def test_a_byte_order_mark_is_skipped():
    assert parse_message(b"\xef\xbb\xbf" + encode(pod()), nodes=False) == [parse(pod())]


@pytest.mark.parametrize("items", [[], None])
def test_an_empty_list_holds_nothing(items):
    assert on_pods({"kind": "PodList", "items": items}) == []


def test_nodes_get_the_kubelets_defaults():
    message = encode({"kind": "NodeList", "items": [{"metadata": {"name": "a"}}]})
    assert parse_message(message, nodes=True) == [parse(node(), as_kubelet=True)]


@pytest.mark.parametrize(
    ("item", "deletion"),
    [
        (manifest("Pod", metadata={"uid": "u"}, spec="never read"), Deletion("default/a", "u", "Pod")),
        (manifest("PriorityClass", metadata={"namespace": "ignored"}), Deletion("a", "", "PriorityClass")),
        (manifest("PodDisruptionBudget", "Web_PDB"), Deletion("default/Web_PDB", "", "PodDisruptionBudget")),
    ],
)
def test_a_deletion_needs_only_kind_and_metadata(item, deletion):
    assert on_pods(event("DELETED", item)) == [deletion]


@pytest.mark.parametrize("bad", [pod(containers=[]), pod(priority="high"), node(), {}, 7, None, [pod()], {"kind": 7}])
def test_one_bad_item_refuses_only_itself(bad):
    first, refusal, last = on_pods({"kind": "List", "items": [pod("first"), bad, pod("last")]})
    assert (first.name, type(refusal), last.name) == ("first", Refusal, "last")


def test_a_refusal_identifies_the_object_and_does_not_echo_it():
    source = pod(metadata={"uid": "u"}, containers=[container({"cpu": "x"}, args=["hidden"])])
    (refusal,) = on_pods(event("ADDED", source))
    assert refusal.object == {"kind": "Pod", "namespace": "default", "name": "a", "uid": "u"}
    assert "hidden" not in repr(refusal)


@pytest.mark.parametrize(
    ("data", "field", "cause"),
    [
        (b"", "", "not valid JSON"),
        (b"kind: Pod", "", "not valid JSON"),
        (b'{"kind": "\xff"}', "", "not valid JSON"),
        (encode(pod()) * 2, "", "not valid JSON"),
        (b"[]", "", "expected object, got array"),
        (b"null", "", "expected object, got null"),
        (b"{}", "kind", "is required"),
        (encode({"items": [{}], "kind": 7}), "kind", "got int"),
        (encode({"kind": "List", "item": [pod()]}), "items", "is required"),
        (encode(node()), "kind", "belongs on the nodes subject"),
        (encode(event("BOOKMARK", pod())), "type", "ADDED, MODIFIED, DELETED"),
        (encode(pod() | {"type": "DELETED"}), "object", "is required"),
        (encode(event("DELETED", {"kind": "Pod"})), "metadata.name", "is required"),
        (encode(event("DELETED", manifest("Service", apiVersion="serving.knative.dev/v1"))), "apiVersion", "custom"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause(data, field, cause):
    (refusal,) = parse_message(data, nodes=False)
    assert refusal.error.field == field
    assert cause in refusal.error.cause


def test_a_pod_is_refused_on_the_nodes_subject():
    (refusal,) = parse_message(encode(pod()), nodes=True)
    assert "belongs on the pods subject" in refusal.error.cause


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (
            event("STATUS", {"kind": "Node", "status": {"capacity": {"cpu": 2}}, "spec": {"unschedulable": True}}),
            NodeReport(
                "n1",
                "",
                NodeStatus({"pods": 110, "cpu": 2000}, {}),
                {"kubernetes.io/hostname": "n1"},
                ("allocatable", "conditions", "images", "declaredFeatures"),
            ),
        ),
        (
            event("STATUS", reported(phase="Failed", reason="OOM", message="m") | {"spec": {"nodeName": "other"}}),
            PodReport("default/a", "u", "n1", "Failed", "OOM", "m"),
        ),
        (event("STATUS", reported("7", phase="Running")), PodReport("default/a", "u", "n1", "Running", binding=7)),
        (event("RELEASED", reported("7", reason="Busy")), Release("default/a", "u", "n1", 7, "Busy")),
        (event("RELEASED", reported(7)), Release("default/a", "u", "n1", 7)),
    ],
)
def test_a_report_speaks_for_the_node_in_its_subject(report, expected):
    assert parse_report(encode(report), "n1") == expected


@pytest.mark.parametrize(
    ("report", "field"),
    [
        (event("STATUS", node("n2")), "metadata.name"),
        (event("ADDED", node("n1")), "type"),
        (node("n1"), "type"),
        ({"type": "STATUS"}, "object"),
        (event("STATUS", manifest("Service")), "object.kind"),
        (event("RELEASED", node("n1")), "object.kind"),
        (event("STATUS", reported(phase="Done")), "status.phase"),
        *[(event("RELEASED", reported(bad)), SEQUENCE) for bad in (None, "0", "-1", "x", 1.5, True, 2**64, [1])],
    ],
)
def test_a_bad_report_is_refused_by_field(report, field):
    assert parse_report(encode(report), "n1").error.field == field


def test_a_report_under_a_subject_that_is_no_nodes_name_is_refused():
    assert parse_report(encode(event("STATUS", {"kind": "Node"})), "Edge_7").error.field == "subject"
