"""LimitRanges, generated names, and nodes as they register."""

import pytest

from asched.workloads.purpose import Purpose
from asched_services.manifests import InputError, to_object
from tests.support.manifests import container, manifest, node, pod, taint
from tests.workloads.builders import Expansion, Simulated, claim_spec, limit_range, new_claim, workload

CORDON = taint("node.kubernetes.io/unschedulable")


def sized(**resources):
    return {"name": "app", "resources": resources}


def millicores(*manifests):
    (record,) = [to_object(each) for each in Expansion(*manifests).documents if each.kind == "Pod"]
    return record.shape.spec.requests.get("cpu", 0)


@pytest.mark.parametrize(
    ("limit", "resources", "expected"),
    [
        pytest.param({"defaultRequest": {"cpu": "200m"}, "default": {"cpu": 1}}, {}, 200, id="the default request"),
        pytest.param({"default": {"cpu": "300m"}, "max": {"cpu": 1}}, {}, 300, id="else the default limit"),
        pytest.param({"max": {"cpu": 1}, "min": {"cpu": "100m"}}, {}, 1000, id="else the maximum"),
        pytest.param({"min": {"cpu": "100m"}}, {}, 100, id="else the minimum"),
        pytest.param({"defaultRequest": {"cpu": "200m"}}, {"limits": {"cpu": 2}}, 2000, id="its own limit comes first"),
        pytest.param({"defaultRequest": {"cpu": "200m"}}, {"requests": {"cpu": 0}}, 0, id="a request of zero stays"),
    ],
)
def test_a_container_without_a_request_gets_one(limit, resources, expected):
    assert millicores(limit_range(**limit), pod("p", containers=[sized(**resources)])) == expected


def test_init_containers_get_defaults_too():
    sidecar = container("proxy", restartPolicy="Always")
    assert millicores(limit_range(default={"cpu": 1}), pod("p", initContainers=[sidecar])) == 2000


def test_of_two_defaults_the_first_by_name_counts():
    assert millicores(limit_range("b", default={"cpu": 2}), limit_range("a", default={"cpu": 1}), pod("p")) == 1000


@pytest.mark.parametrize(
    "other", [pod("p", namespace="shop"), pod("p", node="a"), pod("p", uid="u"), {"type": "ADDED", "object": pod("p")}]
)
def test_only_new_pods_of_its_namespace_get_defaults(other):
    assert millicores(limit_range(default={"cpu": 1}), other) == 0


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        (
            limit_range(max={"cpu": "1500m"}),
            "wants of each container at most 1500m cpu, but the request is 1 and the limit 2",
        ),
        (limit_range(min={"cpu": "1500m"}), "wants of each container at least 1500m cpu"),
        (limit_range(maxLimitRequestRatio={"cpu": 1.5}), "a cpu limit of at most 1.5 times the request"),
        (
            limit_range(type="Pod", max={"cpu": 3}),
            "wants of each pod at most 3 cpu, but the request is 2 and the limit 4",
        ),
        (
            limit_range(default={"memory": "1Gi"}),
            "with the defaults of LimitRange limits, spec.containers[0].resources",
        ),
    ],
)
def test_pods_that_the_api_server_would_refuse_are_not_made(limit, cause):
    containers = [sized(requests={"cpu": 1, "memory": "2Gi"}, limits={"cpu": 2})] * 2
    result = Expansion(limit, workload("Deployment", of={"containers": containers}, replicas=3))
    (remark,) = result.remarks
    assert result.pods == {}
    assert remark.startswith("Deployment web: the API server would refuse its pods: ") and cause in remark


def test_a_stateful_set_makes_no_pod_whose_claim_is_refused():
    limit = limit_range(type="PersistentVolumeClaim", max={"storage": "1Gi"})
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(size="2Gi")}]
    result = Expansion(limit, workload("StatefulSet", volumeClaimTemplates=claims), new_claim("small"))
    assert (result.pods, list(result.claims)) == ({}, ["small"])


def test_a_refused_pod_fails_the_check_for_pending_pods():
    result = Simulated([node("a"), limit_range(max={"cpu": 1}), pod("big", cpu=2)], "--fail-on-pending", status=1)
    assert result.json["leftOut"] == ["Pod big"]


def test_deleting_finds_the_pods_that_admission_would_now_refuse():
    assert list(Expansion(limit_range(max={"cpu": 1}), pod("big", cpu=2), purpose=Purpose.DELETE).pods) == ["big"]


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (limit_range(default={"cpu": "lots"}), r"spec.limits\[0\].default\[cpu\]"),
        (limit_range(type="container"), "must be Container"),
    ],
)
def test_a_bad_limit_range_is_an_error(limit, message):
    with pytest.raises(InputError, match=message):
        Expansion(limit)


def unnamed(made, prefix):
    return made | {"metadata": {"generateName": prefix}}


def test_each_object_with_generate_name_gets_its_own_name_which_the_seed_picks():
    manifests = [unnamed(pod(""), "run-"), unnamed(pod(""), "run-"), *[unnamed(workload("Job"), "x" * 99)] * 2]
    names = list(Expansion(*manifests).pods)
    assert len(names) == 4 and names[0].startswith("run-") and len(names[0]) == 9
    assert names == list(Expansion(*manifests).pods)
    assert set(names).isdisjoint(Expansion(*manifests, seed="other").pods)


@pytest.mark.parametrize(
    ("fields", "os", "architecture"),
    [
        ({}, "linux", None),
        ({"status": {"nodeInfo": {"operatingSystem": "windows", "architecture": "arm64"}}}, "windows", "arm64"),
        ({"labels": {"beta.kubernetes.io/os": "windows"}}, "windows", None),
    ],
)
def test_a_node_gets_the_kubelets_labels(fields, os, architecture):
    labels = Expansion(manifest("Node", "a", **fields)).of_kind("Node")["a"]["metadata"]["labels"]
    assert (labels["kubernetes.io/os"], labels.get("kubernetes.io/arch")) == (os, architecture)


@pytest.mark.parametrize(
    ("uid", "spec", "expected"),
    [
        pytest.param(None, {"unschedulable": True}, [CORDON], id="cordoned"),
        pytest.param("u", {"unschedulable": True, "taints": [CORDON]}, [CORDON], id="cordoned in a dump"),
        pytest.param("u", {"taints": [CORDON]}, [], id="uncordoned by an edit of a dump"),
        pytest.param(None, {"taints": [CORDON]}, [CORDON], id="tainted by hand"),
    ],
)
def test_the_taint_of_a_cordon_follows_the_cordon(uid, spec, expected):
    assert Expansion(manifest("Node", "a", uid=uid, spec=spec)).of_kind("Node")["a"]["spec"]["taints"] == expected
