"""One seed: a storm of changes and faults over a small, crowded cluster, then calm until all is settled.

Some seeds go on with a stream of small jobs that keeps the cluster full.
"""

from asched.config.configuration import load_configuration
from asched.state.records import BINDER, INTAKE, NODES
from tests.simulation.audit import Audit, require
from tests.simulation.messages import Deleted, Finished, GroupSent, NodeSent, PodSent, QueueSent, Released, Term
from tests.simulation.model import broken_rule, fits_whole
from tests.simulation.processes import start_services
from tests.simulation.world import LEASE_S, Weather, World
from tests.support.manifests import HOSTNAME, ZONE, configuration

STORM_S, CALM_S, REST_S = 10, 60, 2.5
# With the flush out of reach, a missed wake-up leaves its pod pending.
CONFIGURATION = load_configuration(configuration(podMaxBackoffSeconds=2, podMaxInUnschedulablePodsSeconds=86400))
ROUNDS_PER_POD = 130
"""Enough for the longest rest between two turns to reserve, and for a node to drain."""
APPS = ("red", "green", "blue")
GPU_MILLI = (0, 0, 0, 300, 500, 700, 1000, 2000, 0, 0, 300, 500)
"""By the number in a pod's name, since a pod cannot change its devices."""
GANGS = ("north", "south", "east")
PARENTS = {"lab": "", "vision": "lab", "speech": "lab", "web": ""}


class Scenario:
    def __init__(self, seed):
        self.audit = Audit()
        self.world = World(seed, CONFIGURATION, self.audit)
        self.random = self.world.random
        self._pods = []
        self._node_names = [f"node-{number}" for number in range(self.random.randint(2, 5))]
        self.has_gangs, self.has_queues = (self.random.random() < 0.5 for _ in range(2))

    def run(self):
        self.storm()
        self._settle()
        if self.random.random() < 0.3:
            self._stream()
        return self.audit.seen

    def storm(self):
        world, random = self.world, self.random
        start_services(world, workers=random.randint(2, 4), copies=2)
        for name in self._node_names:
            self.send(NODES, self._node(name))
        for name in PARENTS if self.has_queues else ():
            self.send(INTAKE, self._queue(name))
        world.run(1)
        world.weather = Weather(
            lag_s=random.choice((0.002, 0.05, 0.3)),
            late=random.choice((0, 0.05, 0.3)),
            late_s=random.choice((0.05, 0.5, 3)),
            dropped=random.choice((0, 0.02, 0.2)),
            doubled=random.choice((0, 0.02, 0.2)),
        )
        for _ in range(8):  # Changes and faults come in bursts, where they can race.
            start_s, span_s = random.uniform(0, STORM_S), random.choice((0.005, 0.05, 0.5))
            for action in (self._arrive, *random.choices(self._actions(), k=8)):
                world.after(start_s + random.uniform(0, span_s), action)
        world.run(STORM_S + 0.5)
        world.weather = Weather()

    def _actions(self):
        pods = (self._arrive, self._change, self._change, self._resend, self._delete, self._report, self._report)
        pods += (self._start_gang, self._start_gang, self._change_group) * self.has_gangs
        pods += (self._change_queue,) * self.has_queues
        return (*pods, self._change_node, self._fault, self._stop_terminating)

    def _settle(self):
        world, quiet_s = self.world, 0
        for _ in range(2 * CALM_S):
            self._stop_terminating()
            before = len(world.log)
            world.run(0.5)
            owed = self.audit.unfinished_business(world.now)
            quiet_s = 0 if owed or len(world.log) > before else quiet_s + 0.5
            if quiet_s >= REST_S:
                return
        require(False, "it settles", owed or "LOG keeps growing")

    def _stream(self):
        """Each round one job ends on every node, and small ones are waiting to take its place."""
        model = self.audit.model
        self._send_pod(
            PodSent("large", "uid-large", max([2000, *(n.cpu_milli for n in model.nodes.values())]), batch=True)
        )
        self.world.run(0.5)
        owed = {
            name
            for name, live in model.pods.items()
            if live.sent.batch and not live.node and self._could_fit(live.sent)
        }
        for _ in range(ROUNDS_PER_POD * len(owed)):
            if not (owed := {name for name in owed if name in model.pods and not model.pods[name].node}):
                return
            waiting = sum(name.startswith("small") and not live.node for name, live in model.pods.items())
            for number in range(len(self._pods), len(self._pods) + 2 * len(model.nodes) - waiting):
                self._send_pod(PodSent(f"small-{number}", f"uid-{number}", 1000, batch=True))
            self.world.run(0.25)
            youngest_first = sorted(model.pods.items(), key=lambda each: -each[1].binding)
            for node, (name, live) in {live.node: (name, live) for name, live in youngest_first if live.node}.items():
                self.send(NODES, Finished(name, live.sent.uid, node))
            self.world.run(0.25)
        require(not owed, "every pod that could fit starts", f"{sorted(owed)} did not")

    def _could_fit(self, pod):
        """Every pod that runs will succeed, which can only lessen what a gang lacks."""
        model = self.audit.model
        pods = [live.sent for live in model.pods.values() if pod.gang and live.sent.gang == pod.gang and not live.node]
        if need := model.sharing.lacks(pod.gang, model.pods):
            return fits_whole(pods, need, {}, model.nodes, model.sharing)
        is_barred = model.sharing.held_back(pod, {})
        return not is_barred and any(not broken_rule(pod, name, {}, model.nodes) for name in model.nodes)

    def send(self, inbox, message):
        self.audit.stored(inbox, message)
        self.world.store(inbox, message)

    def _send_pod(self, pod):
        if pod.name.startswith("pod-"):
            pod = pod._replace(gpu_milli=GPU_MILLI[int(pod.name.removeprefix("pod-")) % len(GPU_MILLI)])
        elif (gang := pod.name.partition("-")[0]) in GANGS:
            pod = pod._replace(gang=gang)
        self._pods.append(pod)
        self.send(INTAKE, pod)

    def _sometimes(self, share, value, otherwise=None):
        return value if self.random.random() < share else otherwise

    def _node(self, name):
        choice = self.random.choice
        cpu_milli = choice((2000, 4000, 4000, 8000))
        return NodeSent(
            name,
            cpu_milli=cpu_milli,
            zone=choice(("east", "east", "west", "west", "")),
            effect=self._sometimes(0.2, choice(("NoSchedule", "NoExecute")), ""),
            cordoned=self._sometimes(0.05, True, False),
            gpus=cpu_milli // 2000,
        )

    def _pod(self, name, uid):
        choice = self.random.choice
        terms = [self._sometimes(0.2, Term(choice(APPS), choice((ZONE, HOSTNAME)))) for _ in range(3)]
        return PodSent(
            name,
            uid,
            cpu_milli=choice((0, 500, 1000, 1000, 2000, 3000)),
            app=choice(APPS),
            priority=choice((0, 0, 0, 10, 100)),
            port=self._sometimes(0.15, 80, 0),
            attracts=terms[0],
            repels=terms[1],
            spreads=terms[2],
            gated=self._sometimes(0.07, True, False),
            tolerant=self._sometimes(0.3, True, False),
            batch=self._sometimes(0.5, True, False),
            deadline_s=choice((0, 0, 2, 5, 300, 900)),
            queue=choice(("", *PARENTS)) if self.has_queues else "",
        )

    def _queue(self, name):
        quota_milli = self.random.choice((0, 1000, 3000, 4000))
        limit_milli = self._sometimes(0.5, quota_milli + self.random.choice((0, 1000, 3000)))
        return QueueSent(name, PARENTS[name], quota_milli, limit_milli)

    def _change_queue(self):
        name = self.random.choice(list(PARENTS))
        self.send(INTAKE, self._sometimes(0.2, Deleted("Queue", name), self._queue(name)))

    def _start_gang(self):
        """Often a member or the group changes again just as the gang is being committed."""
        random = self.random
        gang, size = random.choice(GANGS), random.randint(2, 4)
        like = self._pod("", "")._replace(cpu_milli=random.choice((500, 1000, 2000)), gated=False)
        self.send(INTAKE, GroupSent(gang, size - self._sometimes(0.3, 1, 0)))
        for number in range(size):
            self._send_pod(like._replace(name=f"{gang}-{number}", uid=f"uid-{len(self._pods)}"))
        rival = random.choice((Deleted("Pod", f"{gang}-0"), GroupSent(gang, size + 1), None, None))
        if rival:
            self.world.after(random.uniform(0, 3 * self.world.weather.lag_s), self.send, INTAKE, rival)

    def _change_group(self):
        gang = self.random.choice(GANGS)
        self.send(INTAKE, self._sometimes(0.3, Deleted("PodGroup", gang), GroupSent(gang, self.random.randint(1, 4))))

    def _arrive(self):
        """Names come from a small pool, so some of these replace a pod."""
        like = self._pod("", "")
        for _ in range(self.random.choice((1, 1, 2, 3))):
            self._send_pod(like._replace(name=f"pod-{self.random.randrange(24)}", uid=f"uid-{len(self._pods)}"))

    def _recent_pod(self):
        return self.random.choice(self._pods[-self.random.choice((3, 100)) :] or [self._pod("pod-0", "first")])

    def _change(self):
        pod = self._recent_pod()
        changes = (
            pod._replace(gated=False),
            pod._replace(app=self.random.choice(APPS)),
            pod._replace(deleting=True),
            pod._replace(deadline_s=self.random.choice((0, 2, 900))),
            pod._replace(node=self.random.choice(self._node_names)),
            self._pod(pod.name, pod.uid),
            self._pod(pod.name, f"uid-{len(self._pods)}"),
        )
        self._send_pod(self.random.choice(changes))

    def _resend(self):
        self._send_pod(self._recent_pod())

    def _delete(self):
        pod = self._recent_pod()
        self.send(INTAKE, Deleted("Pod", pod.name, self._sometimes(0.7, pod.uid)))

    def _report(self):
        """A node's word on any binding that it ever got, so it is often stale."""
        decisions = enumerate(self.audit.model.decisions[: self.world.published], 1)
        if bindings := [(sequence, uid, node) for sequence, (uid, node, cause) in decisions if not cause]:
            sequence, uid, node = self.random.choice(bindings[-8:])
            name = next(pod.name for pod in self._pods if pod.uid == uid)
            self.send(NODES, self.random.choice((Finished(name, uid, node), Released(name, uid, node, sequence))))

    def _stop_terminating(self):
        for name, live in self.audit.model.pods.items():
            if live.terminating and self.random.random() < 0.7:
                self.send(NODES, Finished(name, live.sent.uid, live.node))

    def _change_node(self):
        name = self.random.choice(self._node_names)
        self.send(NODES, self._sometimes(0.25, Deleted("Node", name), self._node(name)))

    def _fault(self):
        world, random = self.world, self.random
        busy = [each for each in world.processes if getattr(each, "waiting", False) or each.mail]
        writers = [each for each in world.processes if getattr(each, "active", False)]
        if writers and random.random() < 0.3:
            weights = [3 if each.address == BINDER else 1 for each in writers]
            random.choices(writers, weights)[0].stall_s = random.choice((0.1, 1, LEASE_S + 1, LEASE_S + 3))
            return
        if not (suspects := random.choice((busy, busy, writers, world.processes)) or world.processes):
            return
        process = random.choice(suspects)
        if random.random() < 0.5:
            process.busy_until = world.now + random.choice((0.1, 1, LEASE_S + 1, LEASE_S + 3))
            return
        for crashed in self._sometimes(0.05, list(world.processes), [process]):
            world.processes.remove(crashed)
            world.after(random.uniform(0, 2), self._restart, type(crashed))

    def _restart(self, kind):
        self.audit.seen["restart"] += 1
        kind(self.world, from_checkpoint=self.random.random() < 0.7)
