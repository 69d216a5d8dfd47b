"""What a node's report changes, and what applying a listed node does."""

import msgspec
import pytest

from asched.state.mix import Mix
from asched.state.records import NODES, Liveness
from asched_services.queries.views import node_view
from tests.support import manifests as m
from tests.support.rig import Log

IMAGES = [{"names": ["app:1"], "sizeBytes": 7}]
NOT_READY = [{"type": "Ready", "status": "False"}]
PRESSED = [{"type": "DiskPressure", "status": "True"}]
FULL = {"capacity": {"cpu": 4}, "allocatable": {"cpu": 3}, "images": IMAGES, "conditions": NOT_READY}


def node(status, **more):
    return m.manifest("Node", "n", status=status, **more)


@pytest.mark.parametrize(
    ("first", "report", "cpu", "images", "ready"),
    [
        pytest.param(FULL, {}, 3, 1, False, id="nothing"),
        pytest.param(FULL, {"images": []}, 3, 0, False, id="no images"),
        pytest.param(FULL, {"images": None, "allocatable": None}, 3, 1, False, id="null is absent"),
        pytest.param(FULL, {"conditions": []}, 3, 1, True, id="no conditions"),
        pytest.param(FULL, {"allocatable": {"cpu": 2}}, 2, 1, False, id="allocatable"),
        pytest.param(FULL, {"capacity": {"cpu": 8}}, 3, 1, False, id="capacity beside a known allocatable"),
        pytest.param({"capacity": {"cpu": 4}}, {"capacity": {"cpu": 8}}, 8, 0, True, id="capacity alone"),
        pytest.param({"allocatable": {"cpu": 2}}, {"capacity": {"cpu": 8}}, 2, 0, True, id="only allocatable is known"),
    ],
)
def test_a_field_that_a_report_leaves_out_keeps_its_value(first, report, cpu, images, ready):
    log = Log()
    log.send(node(first))
    log.report("n", node(report))
    status = log.state.nodes["n"].status
    assert (status.allocatable["cpu"], len(status.images), not status.taints) == (cpu * 1000, images, ready)


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize("conditions", [[], NOT_READY, PRESSED, NOT_READY + PRESSED])
def test_applying_a_listed_node_changes_nothing_and_its_derived_taints_still_go(conditions, silent):
    log = Log()
    log.send(
        node({"allocatable": {"cpu": 4}, "conditions": conditions, "images": IMAGES}, spec={"taints": [m.taint("own")]})
    )
    log.append(NODES, Liveness("n", silent))
    before = log.state.nodes["n"]
    listed = msgspec.to_builtins(node_view(before, [], Mix()))
    log.send(listed)
    assert log.state.nodes["n"] == before

    elsewhere = Log()
    elsewhere.send(listed)
    assert set(elsewhere.state.nodes["n"].all_taints) == set(before.all_taints)

    log.append(NODES, Liveness("n", silent=False))
    log.report("n", node({"conditions": []}))
    assert [taint.key for taint in log.state.nodes["n"].all_taints] == ["own"]
