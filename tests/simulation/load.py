"""Four workers on a healthy network, where each still decides on a view that is some milliseconds old."""

from collections import Counter

from asched.config.configuration import load_configuration
from asched.state.records import INTAKE, NODES, Bind, Outcome
from tests.simulation.messages import NodeSent, PodSent
from tests.simulation.processes import WorkerProcess, start_services
from tests.simulation.world import Observer, World

CONFIGURATION = load_configuration()


class Run(Observer):
    """Sends the pods at once, and runs until each is bound or has failed."""

    def __init__(self, nodes, pods, seed=0):
        self.placed, self.failed = {}, set()
        self.by_worker, self.by_device = Counter(), Counter()
        self.proposed = self.conflicts = 0
        self._world = world = World(seed, CONFIGURATION, self)
        self._workers = {}
        start_services(world, workers=4, copies=1)
        world.inboxes[NODES] += nodes
        world.run(2)
        world.inboxes[INTAKE] += pods
        world.send(INTAKE, None)
        while len(self.failed | self.placed.keys()) < len(pods):
            assert world.now < 60, "some pods were never tried"
            world.run(0.005)
        self.elapsed_s = world.now - 2

    def stepped(self, process):
        if isinstance(process, WorkerProcess):
            self._workers |= dict.fromkeys(process.worker._assumed, process.name)

    def appended(self, position, entry):
        for outcome in (record for record in entry.records if isinstance(record, Outcome)):
            self.proposed += outcome.tried
            self.conflicts += outcome.conflicts
            for step in outcome.steps:
                if isinstance(step, Bind):
                    self.placed[step.key] = step.node
                    self.by_device.update((step.node, each.item) for each in step.assigned)
                    self.by_worker[self._workers[outcome.token]] += 1
                else:
                    self.failed.add(step.key)


def nearly_full(node_count, node_cpus=16):
    """Nodes, and pods of 200 interleaved shapes that ask for 95% of their CPU."""
    nodes = [NodeSent(f"node-{number}", 1000 * node_cpus, 4096 * node_cpus) for number in range(node_count)]
    shapes = [(100 + 100 * (number * 7 % 20), 256 + 384 * (number // 20)) for number in range(200)]
    pods, left_milli = [], 950 * node_cpus * node_count
    while left_milli >= (shape := shapes[len(pods) % 200])[0]:
        pods.append(PodSent(f"pod-{len(pods)}", f"uid-{len(pods)}", *shape))
        left_milli -= shape[0]
    return nodes, pods
