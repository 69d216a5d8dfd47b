"""A control plane with its controllers, and stand-ins for the two parts that it lacks: kubelets and a provisioner."""

import time
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from conformance.control_plane import CLIENT_LIMITS, ControlPlane
from conformance.corpus import Json, manifest
from conformance.workloads.pool import DRIVER, FLAKY, SCENARIO

_CONTROLLERS = (
    *("deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset", "job", "cronjob"),
    *("horizontal-pod-autoscaler", "disruption", "node-lifecycle", "garbage-collector"),
    *("ephemeral-volume", "persistentvolume-binder"),
)
_NAMESPACED = {
    "autoscaling/v2": ("HorizontalPodAutoscaler",),
    "batch/v1": ("CronJob", "Job"),
    "apps/v1": ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    "policy/v1": ("PodDisruptionBudget",),
    "v1": ("ReplicationController", "Pod", "PersistentVolumeClaim", "LimitRange"),
}
_CLUSTER_WIDE = {
    "v1": ("Node", "PersistentVolume"),
    "storage.k8s.io/v1": ("StorageClass", "CSINode"),
    "scheduling.k8s.io/v1": ("PriorityClass",),
}
_KINDS = [
    (version, kind) for table in (_NAMESPACED, _CLUSTER_WIDE) for version, kinds in table.items() for kind in kinds
]
_POLL_S = 1
_QUIET_POLLS = 3
_PATIENT_POLLS = 25
_LIMIT_S = 300
_LONG_AGO = "2020-06-01T00:00:00Z"


def _collection(api_version: str, kind: str, namespace: str = "") -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}{scope}/{kind.lower()}{'es' if kind.endswith('s') else 's'}"


def _collection_of(each: Json) -> str:
    return _collection(each["apiVersion"], each["kind"], each["metadata"].get("namespace", ""))


def _url(each: Json) -> str:
    return f"{_collection_of(each)}/{each['metadata']['name']}"


def scenario_of(each: Json) -> str:
    """Empty for what all share."""
    return str(each["metadata"].get("namespace") or each["metadata"].get("labels", {}).get(SCENARIO, ""))


class RealCluster:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        plane.start_scheduler({"podMaxBackoffSeconds": 1})
        command = [
            str(plane.programs / "kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}",
            "--secure-port=0", "--leader-elect=false",
            f"--controllers={','.join(f'{name}-controller' for name in _CONTROLLERS)}",
            f"--kube-api-qps={CLIENT_LIMITS['qps']}", f"--kube-api-burst={CLIENT_LIMITS['burst']}",
            "--pvclaimbinder-sync-period=3s", "--horizontal-pod-autoscaler-sync-period=3s",
            "--node-monitor-grace-period=24h", "--node-startup-grace-period=24h",
        ]  # fmt: skip
        plane.processes.start("kube-controller-manager", command)

    def _request(self, method: str, path: str, body: Any = None, *, also: tuple[int, ...] = ()) -> Any:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        status, answer = self._plane.request(method, path, body, content_type)
        if status >= 300 and status not in also:
            raise RuntimeError(f"{method} {path}: {status} {answer.get('message')}")
        return answer

    def create(self, each: Json) -> None:
        """A LimitRange may refuse a pod or a claim. A CronJob is told that it has missed a run, so it starts one."""
        refusals = (403, 422) if each["kind"] in ("Pod", "PersistentVolumeClaim") else ()
        self._request("POST", _collection_of(each), each, also=refusals)
        if each["kind"] == "CronJob":
            self._request("PATCH", f"{_url(each)}/status", {"status": {"lastScheduleTime": _LONG_AGO}})

    def patch(self, each: Json, spec: Json) -> None:
        self._request("PATCH", _url(each), {"spec": spec})

    def delete(self, pod: Json) -> None:
        self._request("DELETE", f"{_url(pod)}?gracePeriodSeconds=0", also=(404,))

    def may_evict(self, pod: Json) -> bool:
        metadata = pod["metadata"]
        eviction = manifest("policy/v1", "Eviction", metadata["name"], metadata["namespace"])
        answer = self._request("POST", f"{_url(pod)}/eviction?dryRun=All", eviction, also=(429, 500))
        return bool(answer["status"] == "Success")

    def every(self, api_version: str, kind: str) -> list[Json]:
        items = self._request("GET", _collection(api_version, kind))["items"]
        return [{"apiVersion": api_version, "kind": kind} | each for each in items]

    def dump(self) -> list[Json]:
        return [each for api_version, kind in _KINDS for each in self.every(api_version, kind)]

    def dump_command(self) -> list[str]:
        kinds = ",".join(kind for _, kind in _KINDS)
        connection = ["--kubeconfig", str(self._plane.kubeconfig), "--cache-dir", str(self._plane.dir)]
        return [str(self._plane.programs / "kubectl"), *connection, "get", kinds, "-A", "-o", "yaml"]

    def clear(self) -> None:
        """Namespaces stay, since no scenario uses one again."""
        for api_version, kind in _KINDS:
            found = (
                each for each in self.every(api_version, kind) if not each["metadata"]["name"].startswith("system-")
            )
            for each in found:
                self._request("DELETE", f"{_url(each)}?gracePeriodSeconds=0&propagationPolicy=Background", also=(404,))

    def settle(self, is_expected: Callable[[list[Json]], bool] = lambda _: True) -> list[Json]:
        """Returns the pods and claims once they have stopped changing. It waits longer if they are not as expected."""
        deadline = time.monotonic() + _LIMIT_S
        before: object = None
        quiet = 0
        while time.monotonic() < deadline:
            time.sleep(_POLL_S)
            self._plane.processes.check()
            pods = self.every("v1", "Pod")
            claims = self.every("v1", "PersistentVolumeClaim")
            self._run(pods)
            self._provision(claims)
            watched = [
                *pods,
                *claims,
                *self.every("v1", "PersistentVolume"),
                *self.every("policy/v1", "PodDisruptionBudget"),
            ]
            now = [
                (each["metadata"]["uid"], each["spec"].get("nodeName"), _progress(each["status"])) for each in watched
            ]
            quiet = quiet + 1 if now == before else 0
            before = now
            if quiet >= _PATIENT_POLLS or (quiet >= _QUIET_POLLS and is_expected(pods + claims)):
                return pods + claims
        raise TimeoutError(f"the cluster was still changing after {_LIMIT_S} s")

    def _run(self, pods: Iterable[Json]) -> None:
        for pod in pods:
            metadata = pod["metadata"]
            if "deletionTimestamp" in metadata:
                self.delete(pod)
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                is_ready = (
                    FLAKY not in metadata.get("annotations", {}) or zlib.crc32(metadata["name"].encode()) % 2 == 0
                )
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
                self._request("PATCH", f"{_url(pod)}/status", {"status": status}, also=(404,))

    def _provision(self, claims: Iterable[Json]) -> None:
        """The volume controller marks a claim when it is time. Each volume reaches all of its class's topologies."""
        for claim in claims:
            metadata, wanted = claim["metadata"], claim["spec"]
            asked = metadata.get("annotations", {}).get("volume.kubernetes.io/storage-provisioner")
            if asked != DRIVER or wanted.get("volumeName"):
                continue
            name = f"pvc-{metadata['uid']}"
            storage_class = self._request("GET", f"/apis/storage.k8s.io/v1/storageclasses/{wanted['storageClassName']}")
            spec = {key: wanted[key] for key in ("accessModes", "storageClassName", "volumeMode")} | {
                "capacity": wanted["resources"]["requests"],
                "csi": {"driver": DRIVER, "volumeHandle": name},
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            }
            for topology in storage_class.get("allowedTopologies", ()):
                expressions = [each | {"operator": "In"} for each in topology["matchLabelExpressions"]]
                spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
            volume = manifest(
                "v1", "PersistentVolume", name, metadata={"labels": {SCENARIO: metadata["namespace"]}}, spec=spec
            )
            self._request("POST", _collection_of(volume), volume, also=(409,))


def _progress(status: Json) -> object:
    """Not the messages, which change whenever another scenario's node does."""
    return (
        status.get("phase"),
        len(status.get("conditions", ())),
        status.get("currentHealthy"),
        status.get("expectedPods"),
    )
