import pytest

from asched.objects.parse import parse_report
from tests.objects.builders import encode
from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import container, node, pod

RESTART = "RestartAllContainersOnContainerExits"
NAMESPACES = "UserNamespacesHostNetworkSupport"
RESTARTING = [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]


@pytest.mark.parametrize(
    ("uses", "feasible"),
    [
        ({"containers": RESTARTING}, ["both", "restart"]),
        ({"initContainers": RESTARTING}, ["both", "restart"]),
        ({"hostNetwork": True, "hostUsers": False}, ["both"]),
        (
            {"hostUsers": False, "containers": [container(restartPolicyRules=[{"action": "Restart"}])]},
            ["both", "old", "restart"],
        ),
    ],
)
def test_a_pod_goes_where_the_features_that_it_uses_are_declared(uses, feasible):
    nodes = node("old"), node("restart", features=[RESTART]), node("both", features=[RESTART, NAMESPACES])
    assert scheduler_with(*nodes).explain(pod("new", **uses)).feasible == feasible


def test_a_report_can_declare_a_feature_and_one_that_leaves_the_list_out_keeps_it():
    simulation = Simulation(node("a"), pod("first", containers=RESTARTING))
    assert "1 node(s) didn't match Pod's required features" in simulation.waiting["first"][1]
    reports = [{"type": "STATUS", "object": each} for each in (node("a", features=[RESTART]), node("a", cpu="8"))]
    simulation.apply([parse_report(encode(each), "a") for each in reports])
    simulation.settle()
    assert simulation.bound == {"first": "a"}
