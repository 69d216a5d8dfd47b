import json
import re
from functools import partial
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from docs.schemas.generate import FOLDER, files
from tests.support import manifests as m
from tests.support.outside import deleted

PROTOCOL = Path(__file__).parents[2] / "docs" / "protocol.md"
EXAMPLES = re.findall(r"```json ([\w-]+)\n(.*?)```", PROTOCOL.read_text(), re.DOTALL)


def validator(name):
    return Draft202012Validator(json.loads((FOLDER / f"{name}.json").read_text()))


def test_the_schemas_are_current():
    assert {path.name: path.read_text() for path in FOLDER.glob("*.json")} == files(), "run docs/schemas/generate.py"


def test_the_protocol_has_a_valid_example_of_every_kind_of_message():
    for name, text in EXAMPLES:
        validator(name).validate(json.loads(text))
    assert {"pods", "nodes", "report", "binding", "eviction", "event", "rejection"} <= {name for name, _ in EXAMPLES}


@pytest.mark.parametrize(
    ("name", "message", "valid"),
    [
        ("pods", m.pod("a", cpu=1, affinity=m.anti_affinity(m.pod_term({"a": "b"})), claims=["c"]), True),
        ("pods", {"kind": "List", "items": [m.claim("c"), m.volume("v"), deleted(m.budget("b", {}))]}, True),
        ("pods", {"kind": "PodList", "items": [{"metadata": {"name": "a"}}]}, True),
        ("pods", {"kind": "List", "items": [{"metadata": {"name": "a"}}]}, False),
        ("pods", m.pod("a", priority="high"), False),
        ("pods", m.node("a"), False),
        ("pods", {"type": "CHANGED", "object": m.pod("a")}, False),
        ("nodes", {"type": "MODIFIED", "object": m.node("a", images={"app:1": 5})}, True),
        ("nodes", m.node("a") | {"metadata": {}}, False),
        ("report", {"type": "RELEASED", "object": m.node("a")}, False),
        ("query-pods", {}, True),
        ("query-pods", {"phase": "Asleep"}, False),
        ("binding", {"kind": "Binding", "metadata": {"namespace": "a", "name": "b"}}, False),
    ],
)
def test_a_schema_tells_good_messages_from_bad(name, message, valid):
    assert validator(name).is_valid(message) == valid


@pytest.mark.server
def test_real_messages_validate(deployment, corner):
    outside = deployment.outside
    outside.send(corner.node(taints=[m.taint("soft", "PreferNoSchedule")]), corner.pod("web"), corner.pod("gone"))
    outside.send(corner.pod("huge", cpu="99"))
    outside.node_of("gone", corner.name)
    outside.delete(corner.pod("gone"))
    deployment.wait("the eviction", lambda: outside.evictions(corner.name))
    validator("event").validate(outside.event("huge", namespace=corner.name))
    validator("rejection").validate(outside.rejections("pods", outside.store("pods", b"{"))[0])
    decisions = [each for each in outside.outputs("DECISIONS") if each["metadata"]["namespace"] == corner.name]
    assert [each["kind"] for each in decisions] == ["Binding", "Binding", "Eviction"]
    for decision in decisions:
        validator(decision["kind"].lower()).validate(decision)
    for topic, request, kind in [
        ("pods", {"namespace": corner.name, "limit": 1}, "List"),
        ("pods", {"namespace": corner.name}, "List"),
        ("pods", {"labels": "("}, "Status"),
        ("nodes", {"labels": corner.selector}, "List"),
        ("status", {}, "Summary"),
        ("explain", {"pod": f"{corner.name}/huge"}, "Explanation"),
        ("explain", {"pod": corner.pod("new")}, "Explanation"),
    ]:
        reply = deployment.wait("an answer", partial(outside.request, f"{deployment.prefix}.query.{topic}", request))
        assert reply["kind"] == kind
        validator(f"query-{topic}").validate(request)
        validator(f"reply-{topic}").validate(reply)
