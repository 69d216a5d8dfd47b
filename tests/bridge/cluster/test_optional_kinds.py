"""Clusters whose API server has some kinds turned off, lacks them, or keeps them from the bridge."""

import pytest

from asched.objects.parse import KINDS
from asched_services.bridge import paths, watching
from conformance.control_plane import url
from tests.bridge.cluster.site import ours
from tests.support.manifests import manifest, node
from tests.support.sharing import queue

OPTIONAL = [name for name, kind in KINDS.items() if kind.optional and not kind.add_on]


def look_again_soon():
    watching._LOOK_AGAIN_S = 0.2


@pytest.fixture
def restart(kubernetes):
    def without(*kinds):
        kubernetes.kill_api_server()
        resources = [paths.collection(kind).removeprefix("/apis/") for kind in kinds]
        kubernetes.start_api_server(*(f"--runtime-config={resource}=false" for resource in resources))

    yield without
    without()


def test_an_optional_kind_counts_as_empty_for_as_long_as_it_is_not_served(site, kubernetes, restart):
    budget = manifest("PodDisruptionBudget", "guard", spec={"minAvailable": 1})
    kubernetes.create(node("a"), budget)
    restart(*OPTIONAL)
    site.wait("the API server to be ready", kubernetes.is_ready)
    bridge = site.bridge(patch=look_again_soon)
    assert len(bridge.logged("The cluster does not serve")) == len(OPTIONAL) > 0
    kubernetes.create(web := ours("web"))
    assert site.bound(web) == "a"
    assert site.held("PodDisruptionBudget") == set()

    restart()
    site.wait("the budget to be found", lambda: "guard" in site.held("PodDisruptionBudget"))

    restart("PodDisruptionBudget")
    site.wait("the budget to be forgotten", lambda: not site.held("PodDisruptionBudget"))
    restart()
    kubernetes.remove(budget)


def test_the_bridge_waits_for_a_kind_that_is_not_optional(site, restart):
    restart("CSINode")
    bridge = site.start_bridge()
    site.wait("a second attempt", lambda: len(bridge.logged("Cannot list CSINode yet")) > 1)
    assert "HTTP 404" in bridge.logged("Cannot list CSINode yet")[0]["event"]
    assert not bridge.ready


def complaints(bridge):
    return [record["event"] for record in bridge.logged("") if record["level"] not in ("debug", "info")]


def test_a_kind_of_group_that_comes_and_goes_is_followed_without_complaint(site, kubernetes):
    volcano = "scheduling.volcano.sh/v1beta1"
    joins = {"annotations": {"scheduling.k8s.io/group-name": "job"}}
    kubernetes.create(node("a"), *(members := [ours(f"job-{number}", metadata=joins) for number in range(2)]))
    bridge = site.bridge(patch=look_again_soon)
    site.waiting(members[0], 'podgroup "job" not found')
    assert "Group" not in bridge.log

    definition = kubernetes.install_groups(volcano)
    group = manifest("PodGroup", "job", spec={"minMember": 2}) | {"apiVersion": volcano}
    # The API server delays a POST of so new a kind by two seconds.
    kubernetes.request("PATCH", f"{url(group)}?fieldManager=test", group, "application/apply-patch+yaml")
    assert [site.bound(each) for each in members] == ["a", "a"]

    kubernetes.remove(definition)
    site.wait("the kind to be missed", lambda: bridge.logged("does not serve VolcanoGroup"))
    site.wait("the group to be forgotten", lambda: not site.held("VolcanoGroup"))
    assert complaints(bridge) == []


def test_a_bridge_with_no_right_to_queues_and_groups_works_and_lifts_no_limit(site, kubernetes):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1"}
    shipped = kubernetes.call("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/asched-bridge")["rules"]
    older = [rule for rule in shipped if not {"queues", "podgroups"} & set(rule["resources"])]
    role = manifest("ClusterRole", "older", rules=older) | rbac
    subjects = [{"kind": "ServiceAccount", "namespace": "default", "name": "older"}]
    grant = manifest("ClusterRoleBinding", "older", roleRef={"kind": "ClusterRole", "name": "older"}, subjects=subjects)
    account = manifest("ServiceAccount", "older", namespace="default")
    kubernetes.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", role)
    kubernetes.call("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", grant | rbac)
    kubernetes.call("POST", "/api/v1/namespaces/default/serviceaccounts", account)
    token = kubernetes.call("POST", f"{url(account)}/token", {"spec": {}})["status"]["token"]
    kubernetes.create(node("a"), team := queue("team", limit={"cpu": 1}, namespaces=["default"]))
    first = site.bridge()
    assert first.stop() == 0

    bridge = site.bridge(user={"token": token}, patch=look_again_soon)
    kubernetes.create(small := ours("small", cpu="1"), large := ours("large", cpu="2"))
    assert site.bound(small) == "a"
    site.waiting(large, "of its limit of 1")
    installed = ["The cluster has CoschedulingGroup", "The cluster has Queue"]
    assert sorted(each.partition(",")[0] for each in complaints(bridge)) == installed

    kubernetes.remove(team)
    kubernetes.call("PATCH", "/apis/rbac.authorization.k8s.io/v1/clusterroles/older", {"rules": shipped})
    assert site.bound(large) == "a"
