"""A corpus is a folder of recordings, one gzipped JSON file a family. This reads and writes them."""

import copy
import gzip
import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Key = tuple[str, str, str]  # Kind, namespace ("" for a cluster-wide kind), name.

CLUSTER_WIDE = {
    "CSIDriver", "CSINode", "Namespace", "Node", "PersistentVolume", "PriorityClass", "RuntimeClass", "StorageClass",
    "VolumeAttachment", "CustomResourceDefinition", "Queue",
}  # fmt: skip


def manifest(api_version: str, kind: str, name: str, namespace: str = "default", **body: Any) -> Json:
    metadata = {"name": name} if namespace == "default" else {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | body.pop("metadata", {}), **body}


def key(manifest: Json) -> Key:
    kind, metadata = manifest["kind"], manifest["metadata"]
    return kind, "" if kind in CLUSTER_WIDE else metadata.get("namespace", "default"), metadata["name"]


def running(step: Json, node: str) -> Json:
    """The probe of `step` once it runs on `node`."""
    pod: Json = copy.deepcopy(step["probe"])
    pod["spec"]["nodeName"] = node
    if "startTime" in step:
        pod["status"] = {"startTime": step["startTime"]}
    return pod


def save(folder: Path, family: Json) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(family, separators=(",", ":"))
    (folder / f"{family['family']}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def load(folder: Path) -> dict[str, Json]:
    """Each family in the folder, by name."""
    families = {}
    for file in sorted(folder.glob("*.json.gz")):
        try:
            family = json.loads(gzip.decompress(file.read_bytes()))
            if not answers(family):
                raise ValueError("it holds no probes")
            families[family["family"]] = family
        except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file} is not a recording: {error!r}") from error
    return families


def answers(family: Json) -> list[Json]:
    return [step["expect"] for each in family["scenarios"] for step in each["steps"] if "probe" in step]
