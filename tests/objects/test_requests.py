import pytest

from asched.objects.quantity import MAX_ALLOCATABLE, MAX_REQUEST
from tests.objects.builders import container, error_of, node, parse, pod, spec_of

MI = 1 << 20
GPU = "nvidia.com/gpu"


def cpu(millicores):
    return container({"cpu": f"{millicores}m"})


def sidecar(millicores):
    return cpu(millicores) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("inits", "apps", "millicores"),
    [
        pytest.param([], [cpu(100), cpu(250)], 350, id="apps add up"),
        pytest.param([cpu(500), cpu(400)], [cpu(100)], 500, id="the largest init container"),
        pytest.param([cpu(150)], [cpu(100), cpu(100)], 200, id="apps outweigh it"),
        pytest.param([sidecar(100), cpu(200)], [cpu(100)], 300, id="a sidecar runs beside a later init container"),
        pytest.param([cpu(250), sidecar(100)], [cpu(100)], 250, id="but not beside an earlier one"),
        pytest.param([sidecar(100), sidecar(200)], [cpu(50)], 350, id="sidecars run beside the apps"),
    ],
)
def test_a_pod_asks_for_the_most_that_runs_at_once(inits, apps, millicores):
    spec = spec_of(pod(initContainers=inits, containers=apps))
    assert spec.requests == {"cpu": millicores}
    assert spec.held_estimate[0] == spec.asked_estimate[0] == millicores


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        pytest.param(
            {"containers": [container(limits={"cpu": 1, GPU: 2})]}, {"cpu": 1000, GPU: 2}, id="limits stand in"
        ),
        pytest.param({"containers": [container({"cpu": "1m"}, {"cpu": 1})]}, {"cpu": 1}, id="a request wins"),
        pytest.param({"containers": [container({"cpu": 0}, {"cpu": 1})]}, {}, id="even one of 0"),
        pytest.param({"initContainers": [container(limits={"cpu": 1})]}, {"cpu": 1000}, id="in init containers too"),
        pytest.param({"containers": [container({"memory": "400m"})] * 2}, {"memory": 1}, id="a sum is rounded once"),
        pytest.param(
            {"initContainers": [container({"memory": 9})], "containers": [container({"cpu": 1, "memory": 1})]},
            {"cpu": 1000, "memory": 9},
            id="each resource has its own peak",
        ),
        pytest.param(
            {"initContainers": [cpu(500)], "overhead": {"cpu": "50m", "memory": "1Mi"}},
            {"cpu": 550, "memory": MI},
            id="overhead comes on top",
        ),
        pytest.param(
            {"containers": [container({"cpu": 1, "memory": 5})], "resources": {"requests": {"cpu": 2}}},
            {"cpu": 2000, "memory": 5},
            id="a pod-level request replaces the containers' for that resource",
        ),
        pytest.param(
            {"containers": [cpu(100)], "resources": {"limits": {"cpu": 2, "memory": "1Mi"}}},
            {"cpu": 100, "memory": MI},
            id="a pod-level limit stands in only where no container asks",
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": 1}}, {"cpu": 3000}, id="pod level and overhead"
        ),
    ],
)
def test_requests_get_the_api_servers_defaults(spec, requests):
    assert spec_of(pod(**spec)).requests == requests


@pytest.mark.parametrize(
    ("spec", "held", "asked"),
    [
        pytest.param({"containers": [container()] * 2}, (200, 400 * MI), (200, 400 * MI), id="one per container"),
        pytest.param({"containers": [cpu(0)]}, (0, 200 * MI), (0, 200 * MI), id="an explicit 0 stays"),
        pytest.param({"overhead": {"cpu": "5m"}}, (105, 200 * MI), (105, 200 * MI), id="overhead is added"),
        pytest.param({"resources": {"requests": {"cpu": 2}}}, (2000, 200 * MI), (100, 200 * MI), id="pod level"),
    ],
)
def test_scores_count_stand_ins_for_missing_requests(spec, held, asked):
    parsed = spec_of(pod(**spec))
    assert (parsed.held_estimate, parsed.asked_estimate) == (held, asked)


@pytest.mark.parametrize("huge", ["50E", 50 * 10**18, 5e19])
def test_a_huge_request_saturates_above_what_any_node_has(huge):
    spec = spec_of(pod(containers=[container({"memory": huge})] * 3, overhead={"memory": huge}))
    assert spec.requests["memory"] == spec.held_estimate[1] == MAX_REQUEST
    assert parse(node(allocatable={"memory": huge})).status.allocatable["memory"] == MAX_ALLOCATABLE < MAX_REQUEST


def test_pods_with_different_huge_requests_keep_their_own_specs():
    for cores in (1, 2):
        assert spec_of(pod(containers=[container({"memory": 10**20, "cpu": cores})])).requests["cpu"] == 1000 * cores


@pytest.mark.parametrize(
    ("requests", "limits", "field", "cause"),
    [
        ({"cpu": "lots"}, {}, "requests[cpu]", "not a quantity"),
        ({"cpu": True}, {}, "requests", "got bool"),
        ({}, {"memory": "-1"}, "limits[memory]", "negative"),
        ({"cpu": 2}, {"cpu": 1}, "requests[cpu]", "more than the limit"),
        ({"gpu": 1}, {}, "requests[gpu]", "have a domain"),
        ({"a b": 1}, {}, "requests", "not a key"),
        ({}, {GPU: "500m"}, f"limits[{GPU}]", "whole number"),
        ({GPU: 1}, {GPU: 2}, f"requests[{GPU}]", "must equal its limit"),
    ],
)
def test_a_containers_bad_resources_are_refused(requests, limits, field, cause):
    error = error_of(pod(containers=[container(), container(requests, limits)]))
    assert error.field == f"spec.containers[1].resources.{field}"
    assert cause in error.cause


@pytest.mark.parametrize(
    ("resources", "field"),
    [
        ({"requests": {"cpu": "50m"}}, "spec.resources.requests[cpu]"),
        ({"limits": {"cpu": "50m"}}, "spec.resources.limits[cpu]"),
        ({"requests": {GPU: 1}}, f"spec.resources[{GPU}]"),
    ],
)
def test_bad_pod_level_resources_are_refused(resources, field):
    assert error_of(pod(containers=[cpu(100)], resources=resources)).field == field
