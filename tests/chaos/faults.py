"""Rounds of faults. Each hits several services at once, waits for their successors, and brings the victims back."""

import time
from collections import Counter, defaultdict
from functools import partial

from asched.state.records import WRITERS

WORKERS = 3
SINGLE_SERVICES = (*WRITERS, "queue")


class Faults:
    def __init__(self, deployment, log, random, patch):
        self.counts = Counter()
        self.takeovers_s = defaultdict(list)
        """By service. Not of rounds in which NATS failed too, nor a worker's while its queue did."""
        self._deployment, self._log, self._random, self._patch = deployment, log, random, patch

    def restore(self):
        """Every service gets a standby, and no process stays paused."""
        deployment = self._deployment
        for process in deployment.running():
            process.resume()
        self.start_missing((*SINGLE_SERVICES, "worker"))
        deployment.wait_until_ready()

    def start_missing(self, services):
        for service in services:
            for _ in range((WORKERS if service == "worker" else 2) - len(self._deployment.running(service))):
                self._deployment.start(service, patch=self._patch)

    def strike(self):
        deployment, random = self._deployment, self._random
        with_nats = random.random() < 0.25
        services = random.sample([*SINGLE_SERVICES, "worker"], random.choice([2, 3, 4, 5, 5]))
        deployment.wait("every worker to take loans", lambda: self._workers_known() == WORKERS)
        actives = {service: deployment.active(service) for service in SINGLE_SERVICES}
        actives["worker"] = random.choice(deployment.running("worker"))
        awaited = {}
        for service in services:
            victim, how = actives[service], random.choice(["kill -9", "SIGSTOP"])
            victim.kill() if how == "kill -9" else victim.pause()
            self.counts[f"{how} of {service}"] += 1
            awaited[service] = time.time()
            time.sleep(random.uniform(0, 0.1))
        if "queue" in awaited:
            awaited.pop("worker", None)
        if with_nats:
            self._fail_nats()
        else:
            deployment.wait(f"successors of {list(awaited)}", partial(self._time_takeovers, awaited))
        self._kill_while_loading(random.choice([*SINGLE_SERVICES, "worker"]))  # Meanwhile the successors work.
        self.restore()
        time.sleep(random.uniform(0.3, 1))

    def _kill_while_loading(self, service):
        process = self._deployment.start(service, patch=self._patch)
        time.sleep(self._random.uniform(0, 0.5))
        process.kill()
        self.counts["kill -9 of a process that had just started"] += 1

    def _time_takeovers(self, awaited):
        for service, struck_at in list(awaited.items()):
            if taken_at := self._taken_over_at(service, struck_at):
                self.takeovers_s[service].append(taken_at - struck_at)
                del awaited[service]
        time.sleep(0.05)
        return not awaited

    def _taken_over_at(self, service, struck_at):
        """A writer's first entry, a queue's first worker, or the queue's taking back a worker's loans."""
        if service in WRITERS:
            return next((term.wall_time for term in self._log.terms(service) if term.wall_time > struck_at), None)
        known = self._workers_known()
        return time.time() if known and (service == "queue" or known < WORKERS) else None

    def _workers_known(self):
        return sum(each.metric("asched_workers") for each in self._deployment.running("queue") if each.active)

    def _fail_nats(self):
        server, random = self._deployment.server, self._random
        time.sleep(random.uniform(0, 3))
        if hasattr(server, "servers"):
            leader = self._deployment.outside.api("INFO", "LOG").get("cluster", {}).get("leader")
            server = server.named(leader) if leader and random.random() < 0.6 else random.choice(server.servers)
        how = random.choice(["kill -9", "kill -9", "SIGINT", "SIGSTOP"])
        {"kill -9": server.kill, "SIGINT": server.stop, "SIGSTOP": server.freeze}[how]()
        self.counts[f"{how} of nats-server"] += 1
        time.sleep(random.uniform(0, 4))
        server.thaw() if how == "SIGSTOP" else server.start()
        self._wait_for_leaders()

    def _wait_for_leaders(self):
        """An election that is still going on is no part of the next round's takeovers."""
        deployment = self._deployment

        def is_whole(stream):
            answer = deployment.outside.api("INFO", stream)
            replicas = answer.get("cluster", {}).get("replicas", ())
            return "state" in answer and all(each.get("current") for each in replicas)

        streams = ("LOG", "LEASES", "PODS", "NODES", "DECISIONS", "EVENTS", "CHECKPOINTS")
        for stream in streams:
            deployment.wait(f"{stream} to be served", partial(is_whole, stream))
