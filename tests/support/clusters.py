"""A `Scheduler` or a `Simulator`, filled from manifests."""

from asched import Scheduler
from asched.config.configuration import load_configuration
from asched.objects.parse import parse_deletion, parse_manifest
from asched.simulation import Simulator


def scheduler_with(*manifests, config=None):
    scheduler = Scheduler(config)
    for manifest in manifests:
        scheduler.apply(manifest)
    return scheduler


class Simulation(Simulator):
    """Takes manifests, settles after each call, and names pods without their namespace."""

    def __init__(self, *manifests, config=None):
        super().__init__(load_configuration(config))
        self.send(*manifests)

    def send(self, *manifests):
        kept = self.worker.engine.configuration.plugin_inputs
        self.apply([parse_manifest(each["kind"], each, as_kubelet=True, inputs=kept) for each in manifests])
        self.settle()

    def delete(self, *manifests):
        self.apply([parse_deletion(each["kind"], each) for each in manifests])
        self.settle()

    @property
    def bound(self):
        return {pod.name: pod.node for pod in self.bindings}

    @property
    def evicted(self):
        return [eviction.pod.name for eviction in self.evictions]

    @property
    def waiting(self):
        return {pod.name: (pod.failure.reason, pod.failure.message) for pod in self.pending()}
