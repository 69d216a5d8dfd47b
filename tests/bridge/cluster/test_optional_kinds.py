"""Clusters whose API server has some kinds turned off."""

import pytest

from asched.objects.parse import KINDS
from asched_services.bridge import paths, watching
from tests.bridge.cluster.site import ours
from tests.support.manifests import manifest, node

OPTIONAL = [name for name, kind in KINDS.items() if kind.optional]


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
