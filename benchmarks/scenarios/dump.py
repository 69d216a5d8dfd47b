"""`asched simulate` on what `kubectl get nodes,pods -A -o yaml` writes for a large cluster."""

import hashlib
import json
import os
import subprocess
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import yaml

from benchmarks.audit import audit
from benchmarks.deployment import SCRIPTS
from benchmarks.manifests import HOST, MIB, ZONE, Manifest, name_of, node, node_name, pod
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_most
from benchmarks.workloads import Workload

REPLICAS, ONE_PENDING_IN = 25, 50
IMAGES_A_NODE, SIZE = 16, 90 * MIB
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"


def simulate(scale: Scale) -> Findings:
    """`asched simulate` on a YAML dump of 5,000 nodes and 50,000 pods."""
    work = _cluster(scale(5000), scale(50_000))
    with TemporaryDirectory(prefix="asched-") as folder:
        path = Path(folder, "dump.yaml")
        with path.open("w") as file:
            file.writelines(_dump(work))
        size = Figure("the dump", path.stat().st_size / 1e6, "MB")
        result, seconds, peak_mb = _run(path)
    bindings = [(each["pod"].removeprefix("default/"), each["node"]) for each in result["bindings"]]
    figures = [size, at_most("time", seconds, "s", 60), at_most("peak memory", peak_mb, "MB", 2000)]
    return Findings(figures, audit(work, bindings))


def _run(dump: Path) -> tuple[Manifest, float, float]:
    """The result, the seconds that the whole command took, and its peak memory in MB."""
    command = [str(SCRIPTS / "asched"), "simulate", "-f", str(dump), "-o", "json"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("ASCHED_")}
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"asched simulate ended with status {os.waitstatus_to_exitcode(status)}")
    return json.loads(output), time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6


def _cluster(nodes: int, pods: int) -> Workload:
    """Only what placement reads, which is what the audit needs."""
    work = Workload([node(index) for index in range(nodes)], [])
    for index in range(pods):
        app = f"app-{index // REPLICAS}"
        if index % ONE_PENDING_IN:
            work.running.append(pod(f"{app}-{index}", app, nodeName=node_name(index % nodes)))
        else:
            work.pending.append(pod(f"{app}-{index}", app))
    return work


def _dump(work: Workload) -> Iterator[str]:
    """From templates, since PyYAML would take minutes to write each object."""
    of_node, of_running, of_pending = (
        Template(yaml.dump([each])) for each in (_full_node(), _running_pod(), _pending_pod())
    )
    yield "apiVersion: v1\nitems:\n"
    for serial, each in enumerate(work.nodes):
        yield of_node.substitute(_own_values(each, serial), zone=each["metadata"]["labels"][ZONE])
    for template, pods in ((of_running, work.running), (of_pending, work.pending)):
        for serial, each in enumerate(pods):
            app = each["metadata"]["labels"]["app"]
            shared = {"app": app, "owner": _uid(app), "node": each["spec"].get("nodeName")}
            yield template.substitute(_own_values(each, serial), **shared)
    yield 'kind: List\nmetadata:\n  resourceVersion: ""\n'


def _own_values(manifest: Manifest, serial: int) -> dict[str, str]:
    """They differ from object to object, as in a real dump, where a reader cannot share them."""
    name = name_of(manifest)
    return {
        "name": name,
        "uid": _uid(name),
        "digest": _digest(name),
        "version": f'"{serial + 1}"',
        "time": time.strftime('"%Y-%m-%dT%H:%M:%SZ"', time.gmtime(1_750_000_000 + serial)),
        "ip": f"10.{serial >> 16}.{serial >> 8 & 255}.{serial & 255}",
        "volume": f"kube-api-access-{serial:05x}",
    }


def _uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def _stored(manifest: Manifest) -> Manifest:
    manifest["metadata"] |= {"creationTimestamp": "$time", "resourceVersion": "$version", "uid": "$uid"}
    return manifest


def _full_node() -> Manifest:
    result = _stored(node(0, name="$name"))
    result["metadata"]["labels"] = {
        HOST: "$name", ZONE: "$zone", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "r6i.xlarge", "topology.kubernetes.io/region": "west",
    }  # fmt: skip
    result["metadata"]["annotations"] = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    result["spec"] = {"podCIDR": "$ip/32", "providerID": "cloud:///$zone/$uid"}
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    images = [f"registry.example/shop/app-{number}" for number in range(IMAGES_A_NODE)]
    result["status"] |= {
        "capacity": dict(result["status"]["capacity"]),  # A copy, or PyYAML would write an alias.
        "addresses": [{"address": "$ip", "type": "InternalIP"}, {"address": "$name", "type": "Hostname"}],
        "conditions": [
            {
                "type": kind, "status": status, "lastHeartbeatTime": "$time", "lastTransitionTime": "$time",
                "reason": f"KubeletReports{kind}", "message": f"kubelet reports that {kind} is {status}",
            }
            for kind, status in states.items()
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": [{"names": [f"{name}@sha256:{_digest(name)}", f"{name}:1"], "sizeBytes": SIZE} for name in images],
        "nodeInfo": {
            "architecture": "amd64", "bootID": "$uid", "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.12.40", "kubeletVersion": "v1.34.3", "machineID": "m$digest",
            "operatingSystem": "linux", "osImage": "Debian GNU/Linux 13", "systemUUID": "$uid",
        },
    }  # fmt: skip
    return result


def _pending_pod() -> Manifest:
    result = _stored(pod("$name", "$app", image="registry.example/shop/$app:1"))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "$app", "uid": "$owner"}
    result["metadata"] |= {
        "generateName": "$app-",
        "annotations": {"prometheus.io/port": "9090", "prometheus.io/scrape": "true"},
        "ownerReferences": [owner | {"blockOwnerDeletion": True, "controller": True}],
    }
    result["spec"]["containers"][0] |= {
        "env": [{"name": name, "value": f"$app-{name.lower()}"} for name in ("SERVICE", "DATABASE", "QUEUE")],
        "imagePullPolicy": "IfNotPresent",
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "readinessProbe": {
            "httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"},
            "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1,
        },
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [{"mountPath": TOKEN_PATH, "name": "$volume", "readOnly": True}],
    }  # fmt: skip
    namespace = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}, "path": "namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [namespace]}},
    ]
    result["spec"] |= {
        "dnsPolicy": "ClusterFirst", "enableServiceLinks": True, "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0, "restartPolicy": "Always", "schedulerName": "default-scheduler", "securityContext": {},
        "serviceAccount": "default", "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
        "tolerations": [
            {"effect": "NoExecute", "key": f"node.kubernetes.io/{key}", "operator": "Exists", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ],
        "volumes": [{"name": "$volume", "projected": {"defaultMode": 420, "sources": sources}}],
    }  # fmt: skip
    return result | {"status": {"phase": "Pending", "qosClass": "Burstable"}}


def _running_pod() -> Manifest:
    result = _pending_pod()
    result["spec"]["nodeName"] = "$node"
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "containerID": "containerd://$digest", "image": "registry.example/shop/$app:1",
        "imageID": f"registry.example/shop/$app@sha256:{_digest('image')}", "lastState": {}, "name": "main",
        "ready": True, "restartCount": 0, "started": True, "state": {"running": {"startedAt": "$time"}},
    }  # fmt: skip
    result["status"] |= {
        "phase": "Running", "startTime": "$time", "hostIP": "$ip", "podIP": "$ip", "podIPs": [{"ip": "$ip"}],
        "conditions": [
            {"lastProbeTime": None, "lastTransitionTime": "$time", "status": "True", "type": kind} for kind in kinds
        ],
        "containerStatuses": [container],
    }  # fmt: skip
    return result
