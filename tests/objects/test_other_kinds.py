import pytest

from asched.objects import gangs, policy, queues, storage
from asched.objects.selectors import NodeTerm, Requirement
from asched.objects.taints import Toleration
from tests.objects.builders import error_of, manifest, parse

WEB = {"app": "web"}
SELECTS_WEB = (Requirement("app", "In", ("web",)),)
ONCE = ("ReadWriteOnce",)

EXAMPLES = [
    (
        manifest(
            "Queue", spec={"parent": "b", "weight": 3, "quota": {"cpu": "1"}, "limit": {"cpu": 2}, "namespaces": ["n"]}
        )
        | {"apiVersion": "asched.io/v1"},
        queues.Queue("a", "", {"cpu": 1000}, {"cpu": 2000}, "b", 3, ("n",)),
    ),
    (
        manifest("PodGroup", spec={"minMember": 3, "minResources": {"cpu": "2"}})
        | {"apiVersion": "scheduling.x-k8s.io/v1alpha1"},
        gangs.CoschedulingGroup("default/a", "", 3, least_resources=(("cpu", 2000),)),
    ),
    (
        manifest(
            "PodGroup",
            spec={
                "schedulingPolicy": {"gang": {"minCount": 3}},
                "schedulingConstraints": {"topology": [{"key": "rack"}]},
            },
        )
        | {"apiVersion": "scheduling.k8s.io/v1beta1"},
        gangs.KubernetesGroup("default/a", "", 3, gangs.Topology("rack", required=True)),
    ),
    (
        manifest("PodGroup", spec={"minMember": 3, "queue": "q", "minTaskMember": {"worker": 2}})
        | {"apiVersion": "scheduling.volcano.sh/v1beta1"},
        gangs.VolcanoGroup("default/a", "", 3, has_task_minimums=True, queue="q"),
    ),
    (
        manifest("Namespace", metadata={"labels": WEB}),
        policy.Namespace("a", "", WEB | {"kubernetes.io/metadata.name": "a"}),
    ),
    (manifest("Service", spec={"selector": WEB}), policy.Service("default/a", "", SELECTS_WEB)),
    (manifest("Service"), policy.Service("default/a", "", None)),
    (
        manifest("ReplicationController", spec={"template": {"metadata": {"labels": WEB}}}),
        policy.ReplicationController("default/a", "", SELECTS_WEB),
    ),
    (manifest("ReplicaSet", spec={"selector": {"matchLabels": WEB}}), policy.ReplicaSet("default/a", "", SELECTS_WEB)),
    (
        manifest("StatefulSet", apiVersion="apps/v1", spec={"selector": {"matchLabels": WEB}}),
        policy.StatefulSet("default/a", "", SELECTS_WEB),
    ),
    (
        manifest("PriorityClass", value=-5, globalDefault=True, preemptionPolicy="Never"),
        policy.PriorityClass("a", "", -5, True, "Never"),
    ),
    (
        manifest("PriorityClass", "system-node-critical", apiVersion="scheduling.k8s.io/v1", value=2_000_001_000),
        policy.PriorityClass("system-node-critical", "", 2_000_001_000),
    ),
    (
        manifest(
            "RuntimeClass",
            overhead={"podFixed": {"cpu": "250m", "memory": 0}},
            scheduling={"nodeSelector": WEB, "tolerations": [{"operator": "Exists"}]},
        ),
        policy.RuntimeClass("a", "", {"cpu": 250}, SELECTS_WEB, (Toleration(),)),
    ),
    (
        manifest("PodDisruptionBudget", "Web_PDB", spec={"selector": {}, "minAvailable": "50%"}),
        policy.PodDisruptionBudget("default/Web_PDB", "", (), min_available="50%"),
    ),
    (
        manifest(
            "PodDisruptionBudget", status={"disruptionsAllowed": 0, "disruptedPods": {"p": "2025-01-01T00:00:00Z"}}
        ),
        policy.PodDisruptionBudget("default/a", "", None, 0, ("p",)),
    ),
    (
        manifest(
            "PersistentVolume",
            spec={
                "csi": {"driver": "d", "volumeHandle": "h"},
                "capacity": {"storage": "1Ki"},
                "accessModes": list(ONCE),
                "claimRef": {"name": "c"},
            },
            status={"phase": "Bound"},
        ),
        storage.PersistentVolume(
            "a", "", {}, storage.Disk("d", "h"), (), "", 1024, ONCE, "Filesystem", "default/c", False
        ),
    ),
    (
        manifest(
            "PersistentVolumeClaim",
            metadata={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            spec={"volumeName": "v", "storageClassName": "fast", "resources": {"requests": {"storage": "1k"}}},
        ),
        storage.PersistentVolumeClaim("default/a", "", "v", True, (), "fast", 1000, "Filesystem"),
    ),
    (
        manifest(
            "StorageClass",
            provisioner="d",
            volumeBindingMode="WaitForFirstConsumer",
            allowedTopologies=[{"matchLabelExpressions": [{"key": "app", "values": ["web"]}]}],
        ),
        storage.StorageClass("a", "", "d", True, (NodeTerm(SELECTS_WEB),)),
    ),
    (
        manifest("CSINode", spec={"drivers": [{"name": "d", "allocatable": {"count": 0}}, {"name": "unlimited"}]}),
        storage.CSINode("a", "", {"d": 0}),
    ),
    (manifest("CSIDriver", spec={"storageCapacity": True}), storage.CSIDriver("a", "", True)),
    (
        manifest(
            "CSIStorageCapacity",
            storageClassName="fast",
            nodeTopology={"matchLabels": WEB},
            capacity="1Mi",
            maximumVolumeSize="1Ki",
        ),
        storage.CSIStorageCapacity("default/a", "", "fast", SELECTS_WEB, 1 << 10, 1 << 20),
    ),
    (
        manifest("VolumeAttachment", spec={"attacher": "d", "nodeName": "n", "source": {"persistentVolumeName": "v"}}),
        storage.VolumeAttachment("a", "", "d", "n", "v"),
    ),
]


@pytest.mark.parametrize(("source", "expected"), EXAMPLES)
def test_each_kind_keeps_what_placement_reads(source, expected):
    assert parse(source) == expected


@pytest.mark.parametrize(
    ("source", "field"),
    [
        (manifest("Deployment"), "kind"),
        (manifest("Node", apiVersion="longhorn.io/v1beta2"), "apiVersion"),
        (manifest("Namespace", "a.b"), "metadata.name"),
        (manifest("Service", spec={"selector": {"matchLabels": WEB}}), "spec.selector"),
        (manifest("PriorityClass", value=1_000_000_001), "value"),
        (manifest("PriorityClass", "system-node-critical", value=1), "metadata.name"),
        (manifest("RuntimeClass", overhead={"podFixed": {"cpu": -1}}), "overhead.podFixed[cpu]"),
        (manifest("PodDisruptionBudget", "a/b"), "metadata.name"),
        (manifest("PodDisruptionBudget", spec={"minAvailable": 1, "maxUnavailable": 1}), "spec"),
        (manifest("PodDisruptionBudget", spec={"minAvailable": "101%"}), "spec.minAvailable"),
        (manifest("PodDisruptionBudget", spec={"maxUnavailable": -1}), "spec.maxUnavailable"),
        (manifest("PersistentVolume", spec={"accessModes": ["RWO"]}), "spec.accessModes[0]"),
        (manifest("PersistentVolumeClaim", spec={"volumeMode": "block"}), "spec.volumeMode"),
        (manifest("StorageClass"), "provisioner"),
        (manifest("StorageClass", provisioner="d", volumeBindingMode="Later"), "volumeBindingMode"),
    ],
)
def test_a_bad_object_is_refused_by_field(source, field):
    assert error_of(source).field == field
