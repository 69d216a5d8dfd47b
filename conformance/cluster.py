"""Plays a scenario's steps on a real control plane, and reads off what kube-scheduler answers.

Each scenario gets an empty API server and a new scheduler, whose log at verbosity 10 has the
scores. A probe is created only once the scheduler's cache provably holds every earlier write:

- Pods and nodes: a handler takes its events in order and logs each as it begins. So after a write
  we make one that changes nothing, and wait for that one's log line.
- Other kinds log nothing, so the scheduler is restarted: it lists everything before it schedules.
"""

import itertools
import json
from functools import partial

from conformance import corpus
from conformance.control_plane import ControlPlane, collection_url, url
from conformance.corpus import Json, Key, key
from conformance.processes import wait_for
from conformance.scheduler_log import (
    ATTEMPT,
    BINDING_VOLUMES,
    BOUND,
    DEQUEUED,
    FAILED,
    NODE_EVENTS,
    PLUGIN_SCORE,
    POD_UPDATED,
    POST_FILTER,
    PREEMPTED,
    PREEMPTING,
    READY,
    TOTAL_SCORE,
    Log,
)

# It runs on a node that does not exist, so no snapshot holds it.
BARRIER_POD = corpus.manifest(
    "v1", "Pod", "barrier", "kube-system", spec={"nodeName": "nowhere", "containers": [{"name": "c", "image": "c"}]}
)


class RetriedError(Exception):
    """A probe was tried twice, so a second preemption may have changed the cluster."""


def replacing(old: Json, new: Json) -> Json:
    """A merge patch that turns one flat mapping into another."""
    return dict.fromkeys(old) | new


class Cluster:
    """A control plane, and the manifests that it holds as they were written."""

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.live: dict[Key, Json] = {}
        self.config: Json = {}
        self.log: Log | None = None  # None while no scheduler runs.
        self.unsynced: set[str] = set()  # The kinds written since the last barrier.
        self.node_events = 0  # How many the running scheduler is due to log.
        self.marked: list[Json] = []  # The claims and volumes that the last probe has changed.
        self.serial = itertools.count()
        wait_for("kube-system", lambda: plane.request("POST", collection_url(BARRIER_POD), BARRIER_POD)[0] == 201)
        critical = "/apis/scheduling.k8s.io/v1/priorityclasses/system-cluster-critical"
        wait_for("the built-in priority classes", lambda: plane.request("GET", critical)[0] == 200, every_s=0.05)

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        status, reply = self.plane.request(method, path, body, content_type)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.get('message')}\n{json.dumps(body)}")
        if path.startswith("/api/v1/nodes"):
            self.node_events += 1
        return dict(reply)

    def stamp(self) -> Json:
        """Metadata that makes a write an event, even if it changes nothing else."""
        return {"annotations": {"example.com/barrier": str(next(self.serial))}}

    def apply(self, manifest: Json) -> None:
        kind, metadata, old = manifest["kind"], manifest["metadata"], self.live.get(key(manifest))
        if kind == "Namespace" and not old:  # With no controllers none can be deleted, so they are reused.
            self.plane.request("POST", collection_url(manifest), manifest)
            old = {"metadata": {"labels": self.call("GET", url(manifest))["metadata"]["labels"]}}
        if not old:
            self.call("POST", collection_url(manifest), manifest)
        elif kind == "Node":
            for path in (url(manifest), url(manifest) + "/status"):
                self.call("PUT", path, manifest | {"metadata": metadata | self.stamp()})
        else:  # Of the other kinds, only labels and status ever change.
            labels = replacing(old["metadata"].get("labels", {}), metadata.get("labels", {}))
            self.call("PATCH", url(manifest), {"metadata": {"labels": labels}})
        if kind != "Node" and "status" in manifest:
            status = replacing((old or {}).get("status", {}), manifest["status"])
            self.call("PATCH", url(manifest) + "/status", {"status": status})
        if "deletionTimestamp" in metadata:  # With no kubelet the pod stays terminating.
            self.call("DELETE", url(manifest), {"gracePeriodSeconds": 3600})
        self.live[key(manifest)] = manifest
        self.unsynced.add(kind)

    def delete(self, manifest: Json) -> None:
        if manifest["kind"] == "Namespace":
            self.apply(corpus.manifest("v1", "Namespace", manifest["metadata"]["name"]))
        else:
            self.call("DELETE", url(manifest), {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        self.live.pop(key(manifest), None)
        self.unsynced.add(manifest["kind"])

    def sync_admission(self) -> None:
        """Wait until the API server's own cache of priority classes is current."""
        if "PriorityClass" not in self.unsynced:
            return
        name = f"barrier-{next(self.serial)}"
        marker = corpus.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=1)
        pod = corpus.manifest("v1", "Pod", name, spec=BARRIER_POD["spec"] | {"priorityClassName": name})
        self.apply(marker)
        wait_for(name, lambda: self.plane.request("POST", collection_url(pod) + "?dryRun=All", pod)[0] == 201)
        self.delete(marker)
        self.unsynced.remove("PriorityClass")

    def stop_scheduler(self) -> None:
        if self.log:
            self.plane.processes.stop("kube-scheduler")
            self.log = None

    def reset(self, scenario: Json) -> None:
        self.stop_scheduler()
        for manifest in reversed(list(self.live.values())):
            self.delete(manifest)
        self.sync_admission()
        self.config = scenario["config"] or {}
        for manifest in scenario["objects"]:
            if manifest["kind"] == "Pod":
                self.sync_admission()
            self.apply(manifest)
        self.sync_admission()
        self.sync()

    def sync(self) -> Log:
        """Return once the scheduler has seen every write."""
        nodes = [manifest for manifest in self.live.values() if manifest["kind"] == "Node"]
        if self.log is None or self.unsynced - {"Pod", "Node"}:
            self.stop_scheduler()
            self.plane.start_scheduler(self.config | {"percentageOfNodesToScore": 100}, verbosity=10)
            self.log = Log(self.plane.processes.log("kube-scheduler"))
            self.node_events, self.unsynced = len(nodes), set()
        log = self.log
        wait_for("the scheduler to start", lambda: log.find(READY))
        if "Node" in self.unsynced:
            # A node's count of the nodes that share an image is renewed only when that node changes.
            for node in [node for node in nodes if "images" in node["status"]] + nodes[:1]:
                self.call("PATCH", url(node), {"metadata": self.stamp()})
            wait_for("node events", lambda: sum(len(log.find(each)) for each in NODE_EVENTS) == self.node_events)
        if "Pod" in self.unsynced:
            seen = len(log.find(POD_UPDATED, "barrier"))
            self.call("PATCH", url(BARRIER_POD), {"metadata": self.stamp()})
            wait_for("pod events", lambda: len(log.find(POD_UPDATED, "barrier")) > seen)
        self.unsynced.clear()
        return log

    def probe(self, step: Json) -> Json:
        """Schedule a pod. It stays if it fits, and is deleted if not."""
        log, pod = self.sync(), step["probe"]
        name = pod["metadata"]["name"]
        self.marked = []
        self.apply(pod)
        endings = (FAILED, BOUND, BINDING_VOLUMES)
        outcome = wait_for(f"an attempt at {name}", lambda: [each for end in endings for each in log.find(end, name)])[
            0
        ]
        answer: Json = {"feasible": [], "scores": {}, "totals": {}, "node": None, "message": None, "preemption": None}
        if outcome["msg"] == FAILED:
            answer |= self.failure(log, pod)
        else:
            for entry in sorted(log.find(PLUGIN_SCORE, name), key=lambda entry: entry["node"]):
                answer["scores"].setdefault(entry["plugin"], {})[entry["node"]] = entry["score"]
            answer["totals"] = dict(sorted((entry["node"], entry["score"]) for entry in log.find(TOTAL_SCORE, name)))
            node = answer["node"] = outcome["node"]["name"] if outcome["msg"] == BINDING_VOLUMES else outcome["node"]
            answer["feasible"] = list(answer["totals"]) or [node]  # A lone node is not scored.
            if outcome["msg"] == BINDING_VOLUMES:
                self.finish_binding(pod, node)
            else:
                assert len(answer["feasible"]) == outcome["feasibleNodes"], outcome
            self.live[key(pod)] = bound = corpus.running(step, node)
            if "status" in bound:
                self.call("PATCH", url(pod) + "/status", {"status": bound["status"]})
        if len(log.find(ATTEMPT, name)) > 1:
            raise RetriedError(name)
        return answer

    def finish_binding(self, pod: Json, node: str) -> None:
        """kube-scheduler marks what it chose for the claims, and would then wait for controllers that are not here."""
        names = [each["persistentVolumeClaim"]["claimName"] for each in pod["spec"]["volumes"]]
        for claim in (self.live["PersistentVolumeClaim", "default", name] for name in names):
            if "volumeName" not in claim["spec"]:
                marked = wait_for("a choice of volume", partial(self.marked_for, claim))
                self.live[key(marked)] = marked
                self.marked.append(marked)
        self.stop_scheduler()
        binding = corpus.manifest("v1", "Binding", pod["metadata"]["name"], target={"name": node})
        self.call("POST", url(pod) + "/binding", binding)

    def marked_for(self, claim: Json) -> Json | None:
        """The claim with its selected node, or the volume that was taken for it. No manifest can foretell a uid."""
        stored = self.call("GET", url(claim))["metadata"]
        if annotations := stored.get("annotations"):
            return claim | {"metadata": claim["metadata"] | {"annotations": annotations}}
        for each in self.call("GET", "/api/v1/persistentvolumes")["items"]:
            if each["spec"].get("claimRef", {}).get("uid") == stored["uid"]:
                volume = self.live["PersistentVolume", "", each["metadata"]["name"]]
                return volume | {
                    "spec": volume["spec"] | {"claimRef": {"namespace": "default", "name": stored["name"]}}
                }
        return None

    def failure(self, log: Log, pod: Json) -> Json:
        name = pod["metadata"]["name"]
        status = wait_for(
            "PodScheduled", lambda: (now := self.call("GET", url(pod))["status"]).get("conditions") and now
        )
        (condition,) = status["conditions"]
        assert condition["reason"] == "Unschedulable", condition
        ending = log.find(POST_FILTER, name)[0]["status"]  # What preemption and its peers add to the summary.
        answer = {"message": condition["message"].removesuffix(ending).rstrip(), "condition": condition["message"]}
        if node := status.get("nominatedNodeName"):
            count = wait_for("preemption", lambda: log.find(PREEMPTING, name))[0]["numVictims"]
            wait_for("victims", lambda: len(log.find(PREEMPTED, name)) >= count)
            victims = sorted("{namespace}/{name}".format(**entry["victim"]) for entry in log.find(PREEMPTED, name))
            answer["preemption"] = {"node": node, "victims": victims}
        self.delete(pod)
        wait_for(f"{name} to leave the queue", lambda: log.find(DEQUEUED, name))
        self.sync()
        return answer

    def play(self, step: Json) -> Json:
        """Perform a step, and return it as it is stored."""
        if "probe" in step:
            return step | {"expect": self.probe(step)}
        if "apply" in step:
            self.apply(step["apply"])
        else:
            self.delete(step["delete"])
        return step
