"""Claims that wait for their first consumer, what can serve them, and volumes that are still attached."""

from conformance.corpus import Json, manifest
from conformance.generate.dice import Dice
from conformance.generate.draft import Draft
from conformance.generate.labels import HOST, ZONE, expression
from conformance.generate.volumes import DRIVERS, claim, csi_node

STORAGE = "storage.k8s.io/v1"
WAITING = [f"waiting-{number}" for number in range(18)]
BOUND = [f"bound-{number}" for number in range(6)]
MODES = ["ReadWriteOnce", "ReadOnlyMany"]
OTHER_UID = "00000000-0000-0000-0000-000000000000"


def scoring_by_capacity(dice: Dice) -> Json:
    points = sorted(dice.some([0, 20, 50, 100], 2, 3))
    scores = dice.sample(range(11), len(points))
    shape = [{"utilization": point, "score": score} for point, score in zip(points, scores, strict=True)]
    return {"profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": {"shape": shape}}]}]}


def add_storage(draft: Draft) -> None:
    dice, add = draft.dice, draft.objects.append
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": dice.some(draft.zones, 1, 2)}]}]
    for name, provisioner in (("local", "kubernetes.io/no-provisioner"), ("lvm", DRIVERS[0]), ("cloud", DRIVERS[1])):
        fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
        add(manifest(STORAGE, "StorageClass", name, **fields, **dice.maybe(0.3, allowedTopologies=zones)))
    for driver, chance in zip(DRIVERS, (0.9, 0.3), strict=False):
        add(manifest(STORAGE, "CSIDriver", driver, spec={"storageCapacity": dice.chance(chance)}))
    # Between equal volumes, and between a node's capacities, kube-scheduler picks at random. So there are no such ties.
    for number, size in enumerate(dice.sample(range(1, 40), 24)):
        add(free_volume(draft, f"free-{number}", size))
    for name, label, values in (("lvm", HOST, list(draft.nodes)), ("cloud", ZONE, draft.zones)):
        draft.objects += [capacity(dice, name, label, value) for value in values if dice.chance(0.8)]
    draft.objects += [waiting_claim(dice, name) for name in WAITING]
    for name in BOUND:
        draft.objects += attached_volume(draft, name)
    draft.objects += [csi_node(dice, node) for node in draft.nodes if dice.chance(0.7)]
    for number in range(0, 25, 2):  # Named as the claim of a probe's ephemeral volume is.
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "another", "uid": OTHER_UID, "controller": True}
        add(foreign := claim(f"probe-{number}-scratch", storageClassName="cloud"))
        foreign["metadata"]["ownerReferences"] = [owner]


def _reach(draft: Draft) -> Json:
    dice = draft.dice
    label, values = dice.choice([(HOST, list(draft.nodes))] * 3 + [(ZONE, draft.zones)])
    terms = [{"matchExpressions": [expression(label, "In", dice.some(values, 1, 2))]}]
    return dice.maybe(0.9, nodeAffinity={"required": {"nodeSelectorTerms": terms}})


def _kind(dice: Dice) -> Json:
    return dice.maybe(0.08, volumeMode="Block") | dice.maybe(0.1, volumeAttributesClassName="gold")


def free_volume(draft: Draft, name: str, size: int) -> Json:
    dice = draft.dice
    reference = {"namespace": "default", "name": dice.choice(WAITING), **dice.maybe(0.4, uid=OTHER_UID)}
    spec = {
        "storageClassName": dice.choice(["local"] * 4 + ["lvm"]),
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": dice.choice([MODES, MODES, MODES[:1]]),
        "csi": {"driver": DRIVERS[0], "volumeHandle": name},
        **_reach(draft),
        **_kind(dice),
    }
    # Of two that are meant for one claim, it picks at random too.
    if dice.chance(0.2) and not any(
        each["spec"].get("claimRef", {}).get("name") == reference["name"] for each in draft.of_kind("PersistentVolume")
    ):
        spec["claimRef"] = reference
    metadata = {"labels": {"speed": dice.choice(["fast", "slow"])}}
    status = {"phase": dice.choice(["Available"] * 9 + ["Pending"])}
    return manifest("v1", "PersistentVolume", name, metadata=metadata, spec=spec, status=status)


def capacity(dice: Dice, storage_class: str, label: str, value: str) -> Json:
    return manifest(
        STORAGE,
        "CSIStorageCapacity",
        f"{storage_class}-{value}",
        storageClassName=storage_class,
        capacity=f"{dice.randint(0, 50)}Gi",
        **dice.maybe(0.25, maximumVolumeSize=f"{dice.randint(1, 15)}Gi"),
        **dice.maybe(0.95, nodeTopology={"matchLabels": {label: value}}),
    )


def waiting_claim(dice: Dice, name: str) -> Json:
    spec = {"storageClassName": dice.choice(["local", "local", "lvm", "lvm", "cloud"]), **_kind(dice)}
    spec |= dice.maybe(0.2, selector={"matchLabels": {"speed": dice.choice(["fast", "slow"])}})
    result = claim(name, [dice.choice([*MODES, MODES[0]])], **spec)
    result["spec"]["resources"] = {"requests": {"storage": f"{dice.randint(1, 20)}Gi"}}
    return result


def attached_volume(draft: Draft, name: str) -> list[Json]:
    """A volume, the claim that is bound to it, and its attachments, whether or not a pod there uses it."""
    dice, driver = draft.dice, draft.dice.choice(DRIVERS[:2])
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": MODES[:1], "csi": {"driver": driver, "volumeHandle": name}}
    spec |= {"claimRef": {"namespace": "default", "name": name}, **(_reach(draft) if dice.chance(0.3) else {})}
    attachments = [
        manifest(
            STORAGE,
            "VolumeAttachment",
            f"{name}-{node}",
            spec={"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": name}},
        )
        for node in dice.some(list(draft.nodes), 0, 2)
    ]
    return [manifest("v1", "PersistentVolume", name, spec=spec), claim(name, volumeName=name), *attachments]


def storage_volumes(dice: Dice, resident: bool) -> list[Json]:
    names = dice.some(BOUND, 0, 1) + ([] if resident else dice.some(WAITING, 0, 3))
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    if not resident and dice.chance(0.08):
        volumes.append({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}})
    return volumes
