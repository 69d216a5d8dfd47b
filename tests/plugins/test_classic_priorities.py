import pytest

from tests.support.clusters import scheduler_with
from tests.support.manifests import MB, configuration, container, manifest, node, pod, profile, service

WEB = {"app": "web"}


def scores(plugin, objects, probe, weight=1, **args):
    config = configuration(profile(scores={plugin: weight}, args={plugin: args}))
    return scheduler_with(*objects, config=config).explain(probe).scores[plugin]


def running(counts, labels=None, prefix="old", **fields):
    return [
        pod(f"{prefix}-{name}-{number}", node=name, labels=labels, **fields)
        for name, count in counts.items()
        for number in range(count)
    ]


def using(*images):
    return pod("new", containers=[container(f"c{n}", image=image) for n, image in enumerate(images)])


def test_the_classic_profile_has_the_first_five_priorities_at_weight_one():
    explanation = scheduler_with(node("a")).explain(pod("new", cpu="1", memory="4Gi", schedulerName="asched-classic"))
    assert {plugin: by_node["a"] for plugin, by_node in explanation.scores.items()} == {
        "ImageLocalityPriority": 0,
        "LeastRequestedPriority": 6,
        "BalancedResourceAllocation": 7,
        "SelectorSpreadPriority": 10,
        "DumbSpreadingPriority": 10,
    }
    assert explanation.totals == {"a": 33}


def test_a_score_is_multiplied_by_its_weight_and_not_rescaled():
    assert scores("LeastRequestedPriority", [node("a")], pod("new", cpu="1", memory="4Gi"), weight=7) == {"a": 42}


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (("mb40:1", "mb250:1"), {"n1": 1, "n2": 3}),
        (("mb40:1", "mb140:1"), {"n1": 2, "n2": 0}),
        (("mb10:1", "mb2000:1"), {"n1": 10, "n2": 0}),
        pytest.param(("alias:1",), {"n1": 2, "n2": 0}, id="any of an image's names matches"),
    ],
)
def test_image_locality_gives_the_worked_example(images, expected):
    nodes = [
        node("n1", images={"mb40:1": 40 * MB, ("mb140:1", "alias:1"): 140 * MB, "mb2000:1": 2000 * MB}),
        node("n2", images={"mb250:1": 250 * MB, "mb10:1": 10 * MB}),
    ]
    assert scores("ImageLocalityPriority", nodes, using(*images)) == expected


@pytest.mark.parametrize(("size", "score"), [(23 * MB - 1, 0), (23 * MB, 1), (900 * MB, 9), (1000 * MB, 10)])
def test_image_locality_rises_between_23_and_1000_mb(size, score):
    assert scores("ImageLocalityPriority", [node("a", images={"app:1": size})], using("app:1")) == {"a": score}


@pytest.mark.parametrize(
    ("capacity", "held", "asked", "least", "balanced"),
    [
        pytest.param(("4", "10000"), ("0", "0"), ("0", "0"), 10, 10, id="nothing requested"),
        pytest.param(("4", "10000"), ("0", "0"), ("3", "5000"), 3, 7, id="divisions round down"),
        pytest.param(("10", "20000"), ("3", "5000"), ("3", "5000"), 4, 9, id="the pod and those held both count"),
        pytest.param(("4", "10000"), ("4", "0"), ("0", "0"), 5, 0, id="a full resource"),
        pytest.param(("4", "10000"), ("6", "0"), ("0", "0"), 5, 0, id="over capacity"),
        pytest.param((None, "10000"), ("0", "0"), ("0", "0"), 5, 0, id="no capacity"),
        pytest.param(("1", "1000Mi"), (None, None), (None, None), 7, 8, id="unset counts as 100m and 200 MB"),
        pytest.param(("50m", "100Mi"), (None, None), (None, None), 0, 0, id="stand-ins refuse no node"),
    ],
)
def test_resource_priorities_follow_their_formulas(capacity, held, asked, least, balanced):
    objects = [node("a", cpu=capacity[0], memory=capacity[1]), pod("old", node="a", cpu=held[0], memory=held[1])]
    probe = pod("new", cpu=asked[0], memory=asked[1])
    assert scores("LeastRequestedPriority", objects, probe) == {"a": least}
    assert scores("BalancedResourceAllocation", objects, probe) == {"a": balanced}


@pytest.mark.parametrize(
    ("peers", "zones", "expected"),
    [
        pytest.param({}, {}, [10, 10, 10], id="no peers"),
        pytest.param({"a": 3, "b": 1}, {}, [0, 6, 10], id="by node"),
        pytest.param({"a": 2}, {"a": "x", "b": "x", "c": "y"}, [0, 3, 10], id="the zone weighs two thirds"),
        pytest.param({"a": 1, "b": 1, "c": 1}, {"a": "x", "b": "x", "c": "y"}, [0, 0, 3], id="equal nodes"),
        pytest.param({"a": 2, "c": 1}, {"a": "x", "b": "x"}, [0, 3, 5], id="a node without a zone"),
    ],
)
def test_selector_spread_avoids_the_pods_of_the_same_service(peers, zones, expected):
    strangers = running({"c": 4}, {"app": "db"}, "db") + running({"c": 4}, WEB, namespace="other")
    objects = [*(node(name, zone=zones.get(name)) for name in "abc"), service("web", WEB), *running(peers, WEB)]
    assert list(scores("SelectorSpreadPriority", objects + strangers, pod("new", labels=WEB)).values()) == expected


def test_selector_spread_counts_pods_that_share_either_the_service_or_the_controller():
    controller = manifest("ReplicaSet", "set", spec={"selector": {"matchLabels": {"set": "1"}}})
    objects = [*map(node, "abc"), service("web", WEB), controller, *running({"a": 2}, WEB)]
    owned = {"ownerReferences": [{"kind": "ReplicaSet", "name": "set", "controller": True}]}
    probe = pod("new", labels=WEB | {"set": "1"}, metadata=owned)
    found = scores("SelectorSpreadPriority", objects + running({"b": 1}, {"set": "1"}), probe)
    assert found == {"a": 0, "b": 5, "c": 10}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        pytest.param({"denominator": 10}, {0: 9, 1: 8, 8: 1, 9: 0, 25: 0}, id="10 goes flat from the tenth pod"),
        pytest.param({"denominator": 30}, {0: 9, 10: 6, 25: 1, 60: 0}, id="a larger denominator lasts longer"),
        pytest.param({}, {0: 10, 1: 9, 10: 7, 25: 6, 60: 5}, id="the default tells 10 from 25 from 60"),
    ],
)
def test_dumb_spreading_scores_by_pod_count_alone(args, expected):
    counts = {f"n{count}": count for count in expected}
    found = scores("DumbSpreadingPriority", [*map(node, counts), *running(counts)], pod("new"), **args)
    assert found == {f"n{count}": score for count, score in expected.items()}


@pytest.mark.parametrize(
    ("peers", "expected"),
    [
        pytest.param({}, [10, 10, 10, 0], id="no pods yet"),
        pytest.param({"a": 1, "b": 1, "c": 1}, [3, 3, 6, 0], id="nodes with one value share their count"),
        pytest.param({"a": 1, "d": 3}, [7, 7, 10, 0], id="pods on unlabelled nodes count in the total"),
    ],
)
def test_service_anti_affinity_spreads_over_the_values_of_a_label(peers, expected):
    racks = {"a": {"rack": "1"}, "b": {"rack": "1"}, "c": {"rack": "2"}, "d": {}}
    objects = [*(node(name, labels=labels) for name, labels in racks.items()), service("web", WEB)]
    found = scores("ServiceAntiAffinityPriority", objects + running(peers, WEB), pod("new", labels=WEB), label="rack")
    assert list(found.values()) == expected


@pytest.mark.parametrize(("presence", "expected"), [(True, {"a": 10, "b": 0}), (False, {"a": 0, "b": 10})])
def test_node_label_scores_the_presence_asked_for(presence, expected):
    nodes = [node("a", labels={"ssd": ""}), node("b")]
    assert scores("NodeLabelPriority", nodes, pod("new"), label="ssd", presence=presence) == expected
