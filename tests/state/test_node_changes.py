import pytest

from asched.objects.parse import parse_manifest
from asched.state.records import NodeChange
from asched.state.state import State
from tests.support.manifests import node

HELD = {"a:1": 1, "b:1": 2, "c:1": 3}


@pytest.mark.parametrize(
    ("now", "listed"),
    [
        pytest.param(node("n", images={"a:1": 1, "b:1": 2, "d:1": 4}), {"d:1"}, id="one image swapped"),
        pytest.param(node("n", images=HELD | {"b:1": 9}), {"b:1"}, id="one image resized"),
        pytest.param(node("n", images=HELD, cpu="9", unschedulable=True), set(), id="the same images"),
        pytest.param(node("n"), set(), id="no images left"),
    ],
)
def test_a_change_lists_only_new_images_and_folds_to_the_whole_node(now, listed):
    old, new = parse_manifest("Node", node("n", images=HELD)), parse_manifest("Node", now)
    change, state = NodeChange.between(old, new), State()
    state.fold([old, change])
    assert (set(change.node.status.images), state.nodes["n"]) == (listed, new)
