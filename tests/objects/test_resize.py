"""What a pod holds while it is being resized in place."""

import pytest

from tests.objects.builders import spec_of
from tests.support.clusters import Simulation
from tests.support.manifests import container, node, pod


def size(applied, granted=None, name="app"):
    return {
        "name": name,
        "resources": {"requests": {"cpu": applied}},
        "allocatedResources": {"cpu": granted or applied},
    }


def pending(reason):
    return {"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("asked", "status", "held"),
    [
        pytest.param("1", {"containerStatuses": [size("3", "1")]}, 3000, id="shrinking"),
        pytest.param("1", {"containerStatuses": [size("1", "2")]}, 2000, id="granted a size that it no longer wants"),
        pytest.param("3", {"containerStatuses": [size("1")], **pending("Deferred")}, 3000, id="growing"),
        pytest.param("64", {"containerStatuses": [size("1")], **pending("Infeasible")}, 1000, id="infeasible"),
        pytest.param(
            "1", {"containerStatuses": [{"name": "app", "allocatedResources": {"cpu": "3"}}]}, 1000, id="not started"
        ),
        pytest.param("1", {"containerStatuses": [size("3", name="other")]}, 1000, id="another container's"),
    ],
)
def test_a_container_holds_the_largest_size_that_it_may_have(asked, status, held):
    spec = spec_of(pod("web", node="a", cpu=asked, status=status))
    assert (spec.requests["cpu"], spec.held_estimate[0]) == (held, held)


@pytest.mark.parametrize(("policy", "held"), [("Always", 4000), ("", 1000)])
def test_of_init_containers_only_a_sidecar_is_resized(policy, held):
    inits = [container("init", cpu="1", restartPolicy=policy)]
    status = {"initContainerStatuses": [size("3", name="init")]}
    assert spec_of(pod("web", node="a", cpu="1", initContainers=inits, status=status)).requests["cpu"] == held


def test_pod_level_requests_are_resized_too_and_their_overhead_counts_once():
    status = size("3100m") | {"containerStatuses": [size("2")]}
    whole = {"resources": {"requests": {"cpu": "1"}}, "overhead": {"cpu": "100m"}}
    source = pod("web", node="a", cpu="1", status=status)
    assert spec_of(source | {"spec": source["spec"] | whole}).requests["cpu"] == 3100


def test_a_waiting_pod_is_placed_once_another_has_finished_shrinking():
    shrinking = pod("old", node="a", cpu="1", status={"containerStatuses": [size("3")]})
    simulation = Simulation(node("a"), shrinking, pod("new", cpu="2"))
    assert simulation.bound == {}
    simulation.send(shrinking | {"status": {"containerStatuses": [size("1")]}})
    assert simulation.bound == {"new": "a"}
