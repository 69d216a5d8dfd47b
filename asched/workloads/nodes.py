"""New nodes like a given one."""

from collections.abc import Collection, Iterator
from itertools import count, islice

from asched.objects.node import HOSTNAME
from asched.workloads.schema import Manifest

# These say what is happening to one machine, not what kind of machine it is.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
)
_NAME_LABELS = ("hostname", "/node", "nodename", "nodeid")
_MAX_STEM_CHARS = 50  # With its ending, a name still fits in the hostname label.


def nodes_like(model: Manifest, how_many: int, taken: Collection[str]) -> Iterator[Manifest]:
    """With a valid model's labels, annotations, taints and resources, but healthy, uncordoned and with no images."""
    metadata = model["metadata"]
    status = model.get("status", {})
    own_name = metadata["name"]
    labels = metadata.get("labels", {})
    taints = [
        each for each in model.get("spec", {}).get("taints", ()) if each and not each["key"].startswith(_PASSING_TAINTS)
    ]
    stem = own_name.partition(".")[0][:_MAX_STEM_CHARS].rstrip("-")
    names = (name for number in count(1) if (name := f"{stem}-new-{number}") not in taken)
    # Storage drivers repeat the name in a label, to tie local volumes to the machine.
    naming = [HOSTNAME, *(key for key, value in labels.items() if value == own_name and key.endswith(_NAME_LABELS))]
    annotated = {"annotations": metadata["annotations"]} if "annotations" in metadata else {}
    for name in islice(names, how_many):
        yield {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels | dict.fromkeys(naming, name)} | annotated,
            "spec": {"taints": taints},
            "status": {field: status[field] for field in ("capacity", "allocatable", "nodeInfo") if field in status},
        }
