"""A controller whose rows go through JSON, and whose scheduler and agents the test plays."""

import msgspec

from asched.objects.parse import parse_manifest
from asched.workloads.managed.controller import Controller
from asched.workloads.managed.rows import Row
from asched.workloads.templates import JOB_INDEX
from tests.support.manifests import node

KEEP_S = 1000


def workload(kind, name="work", *, container=None, pod=None, labels=None, metadata=None, **spec):
    container = {"name": "main", "command": ["true"]} | (container or {})
    template = {
        "metadata": {"labels": {"app": name} | (labels or {})},
        "spec": {"containers": [container]} | (pod or {}),
    }
    version = "batch/v1" if kind == "Job" else "apps/v1"
    metadata = {"name": name} | (metadata or {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec | {"template": template}}


class Bench:
    def __init__(self, *manifests, nodes=("a", "b")):
        self.now = 100.0
        self.controller = Controller([], KEEP_S)
        self.stored = {}
        self.sent = []
        self.live = {}
        """The pods that have not ended, by name."""
        self.running = set()
        self.set_nodes(*map(node, nodes))
        for manifest in manifests:
            self.apply(manifest)

    def apply(self, manifest):
        self.uid = self.controller.apply(manifest, self.now)[0].definition.uid
        self.step()

    def delete(self, kind="Job", name="work"):
        self.controller.delete((kind, "default", name), "", self.now)
        self.step()

    def set_nodes(self, *nodes):
        self.nodes = {each["metadata"]["name"]: parse_manifest("Node", each, as_kubelet=True) for each in nodes}
        self.controller.see_nodes(self.nodes)
        self.step()

    def step(self, seconds=0):
        self.now += seconds
        while self.controller.deadline() <= self.now:
            effects = self.controller.step(self.now)
            for key, row in effects.rows.items():
                if row is None:
                    self.stored.pop(key, None)
                else:
                    self.stored[key] = msgspec.json.encode(row)
            self._receive(effects.manifests)
        assert self.stored == {row.key: msgspec.json.encode(row) for row in self.controller.rows()}

    def fail_over(self):
        self.controller = Controller([msgspec.json.decode(each, type=Row) for each in self.stored.values()], KEEP_S)
        self.controller.see_nodes(self.nodes)
        self._receive(self.controller.resent())
        self.step()

    def run(self, *names, on="a"):
        for name in names or list(self.live):
            self.running.add(name)
            self.controller.running(*self._pod(name), on, self.now)
        self.step()

    def evict(self, name, cause):
        self.controller.evicted(*self._pod(name), cause)
        self.step()

    def succeed(self, *names):
        for name in names or list(self.live):
            self._end(name, succeeded=True)
        self.step()

    def fail(self, *names, reason="Error", on="a"):
        for name in names or list(self.live):
            self._end(name, reason=reason, message="exit status 1", node=on)
        self.step()

    def finish_stopping(self):
        if self.stopping:
            self.fail(*self.stopping, reason="Deleted")

    @property
    def stopping(self):
        return [name for name, pod in self.live.items() if "deletionTimestamp" in pod["metadata"]]

    @property
    def indexes(self):
        """The live pod of each."""
        return {int(pod["metadata"]["labels"][JOB_INDEX]): name for name, pod in self.live.items()}

    @property
    def status(self):
        return self.controller.workloads[self.uid].view(self.now).status

    @property
    def condition(self):
        return next(((each.type, each.reason) for each in self.status.conditions), None)

    def command(self, name, on="a"):
        return self.controller.command(*self._pod(name), on)

    def _pod(self, name):
        return f"default/{name}", self.live[name]["metadata"]["uid"]

    def _end(self, name, **how):
        self.controller.ended(*self._pod(name), self.now, **how)
        del self.live[name]
        self.running.discard(name)

    def _receive(self, manifests):
        self.sent += manifests
        for each in manifests:
            if each.get("kind") == "Pod":
                parse_manifest("Pod", each)
                self.live[each["metadata"]["name"]] = each
