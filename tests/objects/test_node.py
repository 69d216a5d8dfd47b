import pytest
from msgspec.structs import replace

from asched.objects.images import identities, with_default_tag
from asched.objects.taints import Taint
from tests.objects.builders import error_of, manifest, node, parse

HOSTNAME = "kubernetes.io/hostname"


@pytest.mark.parametrize(
    ("status", "allocatable"),
    [
        ({"capacity": {"cpu": 4, "memory": "1Ki"}}, {"cpu": 4000, "memory": 1024}),
        ({"capacity": {"cpu": 4, "memory": "1Ki"}, "allocatable": {"cpu": "3500m"}}, {"cpu": 3500}),
        ({}, {}),
    ],
)
def test_capacity_stands_in_only_for_a_wholly_missing_allocatable(status, allocatable):
    assert parse(node(**status)).status.allocatable == allocatable


def test_the_kubelets_defaults_are_added_only_on_request():
    source = node(allocatable={"cpu": 1}, conditions=[{"type": "Ready", "status": "False"}])
    bare, full = parse(source), parse(source, as_kubelet=True)
    assert (bare.labels, bare.status.allocatable, bare.all_taints) == ({}, {"cpu": 1000}, ())
    assert (full.labels, full.status.allocatable) == ({HOSTNAME: "a"}, {"cpu": 1000, "pods": 110})


def test_what_a_node_gives_outranks_the_kubelets_defaults():
    source = manifest("Node", metadata={"labels": {HOSTNAME: "b"}}, status={"allocatable": {"pods": 0}})
    parsed = parse(source, as_kubelet=True)
    assert (parsed.labels, parsed.status.allocatable) == ({HOSTNAME: "b"}, {"pods": 0})


@pytest.mark.parametrize(
    ("conditions", "taints"),
    [
        ({}, []),
        ({"Ready": "True", "DiskPressure": "False", "PIDPressure": "Unknown", "KernelDeadlock": "perhaps"}, []),
        ({"Ready": True}, []),
        ({"Ready": "False"}, ["not-ready:NoSchedule", "not-ready:NoExecute"]),
        ({"Ready": False}, ["not-ready:NoSchedule", "not-ready:NoExecute"]),
        ({"Ready": "Unknown"}, ["unreachable:NoSchedule", "unreachable:NoExecute"]),
        ({"MemoryPressure": "True", "DiskPressure": True}, ["memory-pressure:NoSchedule", "disk-pressure:NoSchedule"]),
        ({"PIDPressure": "True"}, ["pid-pressure:NoSchedule"]),
        ({"NetworkUnavailable": "True"}, ["network-unavailable:NoSchedule"]),
    ],
)
def test_conditions_become_taints(conditions, taints):
    source = node(conditions=[{"type": name, "status": status} for name, status in conditions.items()])
    found = [f"{taint.key}:{taint.effect}" for taint in parse(source, as_kubelet=True).all_taints]
    assert found == [f"node.kubernetes.io/{taint}" for taint in taints]


def test_a_taint_that_is_written_and_derived_counts_once():
    key = "node.kubernetes.io/unreachable"
    source = node(conditions=[{"type": "Ready", "status": "Unknown"}])
    parsed = parse(source | {"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}, as_kubelet=True)
    assert replace(parsed, silent=True).all_taints == (Taint(key, "NoSchedule"), Taint(key, "NoExecute"))


@pytest.mark.parametrize(
    "image",
    [
        {"names": ["app:1", "app@sha256:ab"], "sizeBytes": 5000},
        {"repoTags": ["app:1"], "repoDigests": ["app@sha256:ab"], "size": 5000},
        {"repoTags": ["app:1"], "repoDigests": ["app@sha256:ab"], "size": "5000"},
    ],
)
def test_images_are_read_as_kubernetes_or_a_runtime_lists_them(image):
    assert parse(node(images=[image, {"names": None}])).status.images == {"app:1": 5000, "app@sha256:ab": 5000}


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("app", ["docker.io/library/app:latest"]),
        ("index.docker.io/app:1", ["docker.io/library/app:1"]),
        ("team/app:1", ["docker.io/team/app:1"]),
        ("localhost/app", ["localhost/app:latest"]),
        ("registry:5000/app", ["registry:5000/app:latest"]),
        ("example.com/app@sha256:ab", ["example.com/app@sha256:ab"]),
        ("app:1@sha256:ab", ["docker.io/library/app@sha256:ab", "docker.io/library/app:1"]),
    ],
)
def test_a_reference_resolves_as_in_a_container_runtime(reference, expected):
    assert list(identities(reference)) == expected


@pytest.mark.parametrize(("reference", "added"), [("app", ":latest"), ("host:5000/app", ":latest"), ("app:1", "")])
def test_a_literal_reference_gains_only_the_default_tag(reference, added):
    assert with_default_tag(reference) == reference + added


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (node("edge.>"), "metadata.name"),
        (node(allocatable={"cpu": "four"}), "status.allocatable[cpu]"),
        (node(images=[{"sizeBytes": "1"}]), "status.images[0].sizeBytes"),
        (node(images=[{}, {"size": "5MB"}]), "status.images[1].size"),
        (node(conditions=[{"type": "Ready", "status": "true"}]), "status.conditions[0].status"),
        (manifest("Node", spec={"taints": [{"key": "k"}]}), "spec.taints[0].effect"),
        (manifest("Node", spec={"taints": [{"key": "k", "effect": "NoSchedule"}] * 2}), "spec.taints"),
    ],
)
def test_a_bad_node_is_refused_by_field(source, field):
    assert error_of(source).field == field
