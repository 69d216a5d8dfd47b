"""The labels that nodes and pods carry, and that rules select."""

from collections.abc import Sequence

from conformance.corpus import Json

HOST, ZONE, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
CSI_ZONES = ("topology.ebs.csi.aws.com/zone", "topology.gke.io/zone")
ZONES = ["us-east1-a", "us-east1-b", "us-west1-a", "us-west1-b"]  # A GCE disk's zone must have three parts.
NODE_LABELS = {
    ZONE: ZONES, "rack": ["r1", "r2", "r3", "r4", "r5"], "disk": ["ssd", "hdd", "nvme"],
    "generation": ["1", "3", "05", "10", "new"], "spot": ["true", ""],
}  # fmt: skip
APPS, TIERS, REVISIONS = ["web", "db", "cache", "queue"], ["front", "back"], ["v1", "v2"]
NAMESPACES = ["default", "team-a", "team-b"]


def expression(label: str, operator: str, values: Sequence[str] = ()) -> Json:
    return {"key": label, "operator": operator, **({"values": list(values)} if values else {})}
