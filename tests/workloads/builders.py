"""Workloads as a user writes them, and what `simulate` and the expansion make of them."""

import json

from asched.workloads.purpose import Outcome, Purpose
from asched_services.manifests import Document, Source, expand
from tests.support.commands import asched
from tests.support.manifests import manifest, pod, storage_class

DRIVER = "csi.example.com"
_API_VERSIONS = {"Job": "batch/v1", "ReplicationController": "v1"}


def template(app="web", **fields):
    """`fields` are those of the builder `pod`."""
    return {"metadata": {"labels": {"app": app}}, "spec": pod("", **fields)["spec"]}


def workload(kind, name="web", of=None, *, uid=None, namespace=None, status=None, **spec):
    """`of` has the fields for `template`."""
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template(name, **of or {})} | spec
    made = manifest(kind, name, uid=uid, namespace=namespace, spec=spec, status=status)
    return made | {"apiVersion": _API_VERSIONS.get(kind, "apps/v1")}


def owned(name, kind, owner="web", *, ready=None, phase=None, deleting=False, annotations=None, created=None, **fields):
    metadata = {
        "ownerReferences": [{"kind": kind, "name": owner, "controller": True}],
        "annotations": annotations or {},
    }
    metadata |= {"deletionTimestamp": "2026-01-01T00:00:00Z"} if deleting else {}
    metadata |= {"creationTimestamp": created} if created else {}
    status = {"phase": phase} if phase else {}
    status |= {} if ready is None else {"conditions": [{"type": "Ready", "status": str(ready)}]}
    fields.setdefault("labels", {"app": owner})
    return pod(name, metadata=metadata, status=status, **fields)


def claim_spec(storage_class=None, size="1Gi", mode="ReadWriteOnce", **spec):
    named = {} if storage_class is None else {"storageClassName": storage_class}
    return {"accessModes": [mode], "resources": {"requests": {"storage": size}}} | named | spec


def new_claim(name, *args, **spec):
    return manifest("PersistentVolumeClaim", name, spec=claim_spec(*args, **spec))


def ephemeral(storage_class=None, **spec):
    return [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(storage_class, **spec)}}}]


def provisioning(name, *, default=False, created=None, waits=False, **fields):
    made = storage_class(name, provisioner=DRIVER, waits=waits, **fields)
    made["metadata"] |= {"annotations": {"storageclass.kubernetes.io/is-default-class": str(default).lower()}}
    made["metadata"] |= {"creationTimestamp": created} if created else {}
    return made


def attach_limit(node, count):
    return manifest("CSINode", node, spec={"drivers": [{"name": DRIVER, "allocatable": {"count": count}}]})


def limit_range(name="limits", namespace=None, type="Container", **limit):
    return manifest("LimitRange", name, namespace=namespace, spec={"limits": [{"type": type} | limit]})


class Expansion:
    def __init__(self, *manifests, purpose=Purpose.SIMULATE, seed=""):
        documents = [Document(each, Source("in.yaml", line)) for line, each in enumerate(manifests, 1)]
        result = expand(documents, purpose, seed=seed)
        self.documents = result.documents
        self.remarks = [f"{each.subject}: {each.cause}" for each in result.remarks(*Outcome)]
        self.pods = self.of_kind("Pod")
        self.claims = self.of_kind("PersistentVolumeClaim")
        self.new = [each.object["metadata"]["name"] for each in self.documents if each.workload and each.kind == "Pod"]

    def of_kind(self, kind):
        return {each.object["metadata"]["name"]: each.object for each in self.documents if each.kind == kind}


class Simulated:
    """Pods are named without their namespace."""

    def __init__(self, manifests, *args, status=0):
        run = asched("simulate", "-f", "-", "-o", "json", *args, input=json.dumps(manifests), status=status)
        self.told = run.stderr.replace("default/", "")
        self.json = json.loads(run.stdout.replace("default/", "") or "{}")
        self.bound = {each["pod"]: each["node"] for each in self.json.get("bindings", ())}
        self.pending = sorted(each["pod"] for each in self.json.get("pending", ()))
