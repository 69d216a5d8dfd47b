"""The default class, ephemeral volumes, binding and provisioning."""

import pytest

from asched_services.manifests import InputError, to_object
from tests.support.manifests import HOSTNAME, ZONE, capacity, claim, csi_driver, node, pod, storage_class, volume
from tests.workloads.builders import Expansion, Simulated, claim_spec, ephemeral, new_claim, provisioning, workload

FOR_DATA = {"namespace": "default", "name": "data"}


def bound_to(*manifests):
    (record,) = [
        to_object(each) for each in Expansion(*manifests).documents if each.object["metadata"]["name"] == "data"
    ]
    return record.volume if record.bound else None


def in_a_dump(made, phase="Pending"):
    return made | {"metadata": made["metadata"] | {"uid": "u"}, "status": {"phase": phase}}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (new_claim("data"), "newer"),
        (in_a_dump(new_claim("data")), "newer"),
        (new_claim("data", ""), ""),
        (new_claim("data", "other"), "other"),
        (in_a_dump(claim("data", volume="v"), "Bound"), None),
    ],
)
def test_an_unbound_claim_that_leaves_out_its_class_gets_the_newest_default(given, expected):
    classes = [provisioning(name, default=True, created=year) for name, year in (("a", "2020"), ("newer", "2021"))]
    result = Expansion(*classes, provisioning("plain"), given)
    assert result.claims["data"]["spec"].get("storageClassName") == expected


def test_the_mark_of_the_default_class_counts_without_its_quotes():
    marked = provisioning("disk")
    marked["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] = True
    assert bound_to(marked, new_claim("data"))


def test_a_claim_takes_the_smallest_volume_with_the_fewest_access_modes():
    both = ["ReadWriteOnce", "ReadWriteMany"]
    volumes = [
        volume("tiny"),
        volume("large", size="9Gi"),
        volume("fits", size="3Gi"),
        volume("wide", size="2Gi", accessModes=both),
    ]
    assert bound_to(*volumes, new_claim("data", size="2Gi")) == "fits"


@pytest.mark.parametrize("named", [{}, {"volumeName": "v"}], ids=["any volume", "by name"])
@pytest.mark.parametrize(
    "flaw",
    [
        {"size": "1Mi"},
        {"storage_class": "other"},
        {"volumeMode": "Block"},
        {"accessModes": ["ReadOnlyMany"]},
        {"volumeAttributesClassName": "gold"},
        {"claimRef": {"namespace": "default", "name": "other"}},
        {"claimRef": FOR_DATA | {"uid": "of-an-earlier-claim"}},
    ],
    ids=str,
)
def test_a_volume_that_does_not_suit_the_claim_is_not_bound(named, flaw):
    assert bound_to(volume("v"), new_claim("data", **named)) == "v"
    assert bound_to(volume("v", **flaw), new_claim("data", **named)) is None


def test_a_selector_picks_among_volumes_and_is_never_provisioned():
    wanted = new_claim("data", "disk", selector={"matchLabels": {"tier": "fast"}})
    others = provisioning("disk"), volume("a", storage_class="disk")
    assert bound_to(*others, volume("b", storage_class="disk", labels={"tier": "fast"}), wanted) == "b"
    assert bound_to(*others, wanted) is None


def test_a_claim_that_waits_for_its_consumer_is_bound_only_to_a_reserved_volume():
    waiting = storage_class("local"), volume("free", storage_class="local"), new_claim("data", "local")
    assert bound_to(*waiting) is None
    assert bound_to(*waiting, volume("reserved", claimRef=FOR_DATA)) == "reserved"


@pytest.mark.parametrize(
    "rival", [new_claim("rival", volumeName="v"), claim("rival", volume="v")], ids=["new", "bound"]
)
def test_a_volume_that_another_claim_names_is_not_taken(rival):
    assert bound_to(volume("v"), new_claim("data"), rival) is None


def test_a_released_volume_is_free_once_its_reference_is_removed():
    released = in_a_dump(volume("v", storage_class="local"), "Released")
    manifests = [node("a"), storage_class("local"), released, new_claim("data", "local"), pod("p", claims=["data"])]
    assert Simulated(manifests).bound == {"p": "a"}


def test_a_claims_manifest_after_the_dump_leaves_it_bound():
    assert (
        bound_to(provisioning("disk"), in_a_dump(claim("data", volume="v"), "Bound"), new_claim("data", "disk")) == "v"
    )


def test_a_provisioned_volume_is_in_the_allowed_topologies():
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["west"]}]}]
    nodes = node("a", zone="east", cpu=64), node("b", zone="west")
    manifests = [*nodes, provisioning("disk", allowedTopologies=zones), new_claim("data", "disk")]
    assert Simulated([*manifests, pod("p", cpu=1, claims=["data"])]).bound == {"p": "b"}


@pytest.mark.parametrize(
    "manifests",
    [
        pytest.param([new_claim("data", "disk")], id="no class"),
        pytest.param([storage_class("disk", waits=False), new_claim("data", "disk")], id="no provisioner"),
        pytest.param([in_a_dump(provisioning("disk")), in_a_dump(new_claim("data", "disk"))], id="stuck in a dump"),
    ],
)
def test_nothing_is_provisioned_where_nothing_would_be(manifests):
    assert bound_to(*manifests) is None


@pytest.mark.parametrize(("mode", "nodes_used"), [("ReadWriteMany", 2), ("ReadWriteOnce", 1)])
def test_a_volume_made_for_its_first_consumer_serves_other_nodes_if_it_can_be_shared(mode, nodes_used):
    storage = provisioning("disk", waits=True), new_claim("data", "disk", mode=mode)
    web = workload("Deployment", of={"cpu": 4, "claims": ["data"]}, replicas=2)
    assert len(Simulated([node("a"), node("b"), *storage, web]).bound) == nodes_used


def test_an_ephemeral_volume_gets_a_claim_that_its_pod_owns_unless_the_pod_runs_already():
    result = Expansion(pod("new", uid="u", volumes=ephemeral("disk")), pod("old", node="a", volumes=ephemeral("disk")))
    ((name, made),) = result.claims.items()
    (owner,) = made["metadata"]["ownerReferences"]
    assert (name, owner["name"], owner["uid"], made["spec"]["storageClassName"]) == ("new-tmp", "new", "u", "disk")


def test_a_fault_in_an_ephemeral_claim_is_traced_to_its_template():
    claim_document, _ = Expansion(workload("Job", of={"volumes": ephemeral(size="much")})).documents
    with pytest.raises(
        InputError, match=r"Job web: spec.template.spec.volumes\[0\].ephemeral.volumeClaimTemplate.spec"
    ):
        to_object(claim_document)


def local_storage(*sizes):
    """A node for each size, with so much storage of its own."""
    names = "abc"[: len(sizes)]
    reports = (
        capacity(name, storage_class="lvm", size=size, labels={HOSTNAME: name})
        for name, size in zip(names, sizes, strict=True)
    )
    return [*map(node, names), csi_driver(), provisioning("lvm", waits=True), *reports]


def database(replicas, *sizes):
    claims = [
        {"metadata": {"name": f"data{index}"}, "spec": claim_spec("lvm", size)} for index, size in enumerate(sizes)
    ]
    return workload("StatefulSet", replicas=replicas, volumeClaimTemplates=claims)


@pytest.mark.parametrize(("sizes", "places"), [(["60Gi"], ["a", "b", "b", "b"]), (["60Gi", "60Gi"], ["b"])])
def test_reported_storage_shrinks_with_each_volume(sizes, places):
    result = Simulated([*local_storage("100Gi", "200Gi"), database(5, *sizes)])
    assert (sorted(result.bound.values()), len(result.pending)) == (places, 5 - len(places))


def test_reported_storage_bounds_copies_and_comes_with_new_nodes():
    copies = Simulated([*local_storage("100Gi", "200Gi"), database(1, "40Gi")], "--how-many", "web")
    needed = Simulated([*local_storage("100Gi"), database(5, "40Gi")], "--nodes-needed", "a")
    assert (copies.json["capacity"]["count"], needed.json["nodesNeeded"]["count"]) == (6, 2)
