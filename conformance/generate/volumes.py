"""Volumes, claims and attachment limits."""

from collections.abc import Sequence
from typing import Any

from conformance.corpus import Json, manifest
from conformance.generate.dice import Dice
from conformance.generate.labels import BETA_ZONE, HOST, REGION, ZONE, expression

DRIVERS = ["csi.example.com", "ebs.csi.aws.com", "pd.csi.storage.gke.io"]
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def persistent_volume(dice: Dice, number: int, zones: list[str], nodes: list[str]) -> list[Json]:
    """A volume and the claim bound to it."""
    name, claim_name = f"pv-{number}", f"data-{number}"
    sources: list[Json] = [
        *({"csi": {"driver": driver, "volumeHandle": name}} for driver in [*DRIVERS[:2], DRIVERS[0], DRIVERS[0]]),
        {"awsElasticBlockStore": {"volumeID": f"vol-a{number}"}}, {"gcePersistentDisk": {"pdName": name}},
        {"local": {"path": "/mnt/disk"}}, {"nfs": {"server": "nfs.example.com", "path": "/"}},
    ]  # fmt: skip
    source, labels = dice.choice(sources), {}
    modes = [dice.choice(["ReadWriteOnce"] * 4 + ["ReadOnlyMany", "ReadWriteOncePod"])]
    spec = {"capacity": {"storage": "10Gi"}, "accessModes": modes, **source}
    spec["claimRef"] = {"namespace": "default", "name": claim_name}
    if "local" in source or dice.chance(0.25):
        label, values = (HOST, nodes) if "local" in source else (ZONE, zones)
        terms = [{"matchExpressions": [expression(label, "In", dice.some(values, 1, 2))]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    elif dice.chance(0.4):
        zone = dice.choice(zones)
        region = zone[:-2]  # A GCE disk that spans regions is an error, not a rejection.
        both = f"{region}-a__{region}-b"
        labels = dice.choice([{ZONE: zone}, {ZONE: both}, {BETA_ZONE: zone}, {ZONE: zone, REGION: region}])
    volume = manifest("v1", "PersistentVolume", name, metadata={"labels": labels} if labels else {}, spec=spec)
    return [volume, claim(claim_name, modes, volumeName=name)]


def claim(name: str, modes: Sequence[str] = ("ReadWriteOnce",), **spec: Any) -> Json:
    spec |= {"accessModes": list(modes), "resources": {"requests": {"storage": "1Gi"}}}
    bound = {"metadata": {"annotations": BOUND}, "status": {"phase": "Bound"}} if "volumeName" in spec else {}
    return manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec, **bound)


def csi_node(dice: Dice, node: str) -> Json:
    drivers = [
        {"name": driver, "nodeID": node, **dice.maybe(0.9, allocatable={"count": dice.choice([1, 1, 2, 2, 3, 25])})}
        for driver in DRIVERS
        if dice.chance(0.9)
    ]
    migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs,kubernetes.io/gce-pd"}
    metadata = dice.maybe(0.8, annotations=migrated)
    return manifest("storage.k8s.io/v1", "CSINode", node, metadata=metadata, spec={"drivers": drivers})


def pod_volume(dice: Dice, claims: list[str]) -> Json:
    if dice.chance(0.58):
        broken = ["absent", "unbound", "classless", "prebound", "dangling", "dangling", "lost", "lost"]
        return {"persistentVolumeClaim": {"claimName": dice.choice(broken if dice.chance(0.1) else claims)}}
    disk, read_only = dice.randint(1, 2), dice.maybe(0.4, readOnly=True)
    monitors = dice.some(["192.0.2.1:6789", "192.0.2.2:6789"], 1, 2)
    pool = dice.maybe(0.5, pool=dice.choice(["rbd", "fast"]))
    sources: list[Json] = [
        {"secret": {"secretName": "token"}}, {"configMap": {"name": "settings"}}, {"emptyDir": {}},
        {"awsElasticBlockStore": {"volumeID": f"vol-b{disk}", **read_only}},
        {"gcePersistentDisk": {"pdName": f"disk-{disk}", **read_only}},
        {"iscsi": {"targetPortal": "192.0.2.3", "iqn": f"iqn.2001-04.com.example:d{disk}", "lun": 0, **read_only}},
        {"rbd": {"monitors": monitors, "image": "disk", **pool, **read_only}},
    ]  # fmt: skip
    return dice.choices(sources, [1, 1, 1, 3, 3, 1, 2])[0]
