import pytest

from tests.support.clusters import scheduler_with
from tests.support.manifests import MB, configuration, node, pod, profile

DIGEST, OTHER_DIGEST = "sha256:" + "a" * 64, "sha256:" + "b" * 64
LISTED = ("docker.io/library/app:1", f"docker.io/library/app@{DIGEST}", "registry.example:5000/team/tool:latest")


def is_drawn(image, config=None, **spec):
    scheduler = scheduler_with(node("holder", images={LISTED: 900 * MB}), node("other"), config=config)
    totals = scheduler.explain(pod("new", image=image, **spec)).totals
    return totals["holder"] > totals["other"]


@pytest.mark.parametrize("scheduler_name", ["default-scheduler", "asched-classic"])
@pytest.mark.parametrize(
    ("image", "matches"),
    [
        ("app:1", True),
        (f"app@{DIGEST}", True),
        (f"app:1@{DIGEST}", True),
        (f"app:2@{DIGEST}", True),
        ("library/app:1", True),
        ("index.docker.io/library/app:1", True),
        ("registry.example:5000/team/tool", True),
        ("app:2", False),
        ("app", False),
        (f"app:1@{OTHER_DIGEST}", False),
        ("registry.example/app:1", False),
        ("team/tool", False),
    ],
)
def test_references_resolve_as_a_container_runtime_resolves_them(image, matches, scheduler_name):
    assert is_drawn(image, schedulerName=scheduler_name) == matches


@pytest.mark.parametrize(
    ("image", "matches"),
    [
        ("docker.io/library/app:1", True),
        ("registry.example:5000/team/tool", True),
        ("app:1", False),
        (f"app@{DIGEST}", False),
    ],
)
def test_literal_names_compares_whole_strings(image, matches):
    assert is_drawn(image, configuration(profile(args={"ImageLocality": {"literalNames": True}}))) == matches


def test_an_image_draws_pods_from_when_a_node_lists_it_until_it_no_longer_does():
    scheduler, probe = scheduler_with(node("a"), node("b")), pod("new")
    seen = []
    for images in (None, {"app:1": 1000 * MB}, None):
        scheduler.apply(node("a", images=images))
        seen.append(scheduler.explain(probe).node)
    assert seen == ["b", "a", "b"]


def test_an_image_volume_counts_as_a_containers_image_does():
    scheduler = scheduler_with(node("has", images={"weights:1": 2000 * MB}), node("lacks"))
    mounted = pod("new", volumes=[{"name": "model", "image": {"reference": "weights:1"}}])
    run = pod("new", initContainers=[{"name": "model", "image": "weights:1"}])
    scores = scheduler.explain(mounted).scores["ImageLocality"]
    assert scores == scheduler.explain(run).scores["ImageLocality"] == {"has": 49, "lacks": 0}
