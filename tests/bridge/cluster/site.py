"""asched's services beside a cluster."""

import re

from tests.support import manifests
from tests.support.services import QUICK

UNLIMITED = QUICK | {"clientConnection": {"qps": -1}}


def ours(name, **details):
    return manifests.pod(name, schedulerName="asched", **details)


def methods_used(bridge):
    """Those of all its requests to the API server so far."""
    return set(re.findall(r'^rest_client_requests_total\{.*method="(\w+)"', bridge.get("/metrics"), re.MULTILINE))


class Site:
    def __init__(self, kubernetes, deployment, folder):
        self.kubernetes, self.deployment, self.wait = kubernetes, deployment, deployment.wait
        self._folder = folder

    def start_bridge(self, *options, user=None, port=None, config=None, patch=None):
        """With the shipped ServiceAccount's rights."""
        path = self._folder / f"kubeconfig-{len(self.deployment.processes)}"
        self.kubernetes.write_kubeconfig(path, user=user, port=port)
        return self.deployment.start("bridge", "--kubeconfig", path, *options, config=config, patch=patch)

    def bridge(self, *options, standby=False, **details):
        """It returns once the bridge is in step, or ready as a `standby`."""
        process = self.start_bridge(*options, **details)
        self.wait("the bridge", lambda: process.ready if standby else process.logged("In step"))
        return process

    def bound(self, pod):
        """Waits for its node in Kubernetes."""
        return self.wait(f"{pod['metadata']['name']} to be bound", lambda: self.kubernetes.node_of(pod))

    def waiting(self, pod, text):
        """Waits for a PodScheduled condition that holds `text`."""

        def found():
            condition = self.kubernetes.condition(pod)
            return text in condition.get("message", "") and condition

        return self.wait(f"{pod['metadata']['name']} to say {text!r}", found)

    def event(self, pod, reason):
        return self.wait(f"the event {reason}", lambda: self.kubernetes.events(pod, reason))[0]

    def ask(self, topic, **query):
        subject, outside = f"{self.deployment.prefix}.query.{topic}", self.deployment.outside
        return self.wait(f"an answer on {topic}", lambda: outside.request(subject, query))["items"]

    def held(self, kind):
        """The names of the objects that asched has."""
        return {each["metadata"]["name"] for each in self.ask("objects", kind=kind)}

    def placement(self):
        """As asched has it."""
        return {each["metadata"]["name"]: each["spec"].get("nodeName") for each in self.ask("pods")}
