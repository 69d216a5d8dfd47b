"""A tight cluster, and pods, gangs and queues that come and go on it."""

from itertools import count

from benchmarks.manifests import (
    GROUP_LABEL,
    HOST,
    QUEUE_LABEL,
    ZONE,
    deletion,
    labelled,
    name_of,
    node,
    pod,
    pod_group,
    queue,
    required,
    spread,
)

NODES, LIVE_PODS = 24, 200
REVISION = "example.com/revision"
_PAYLOAD = "x" * 1500  # It makes LOG grow, so that checkpoints and trimming go on.
_APPS = 4
_LIVE_GROUPS = 24
_QUEUES = {  # Each with its parent, its quota of CPUs, and the limits that it is given in turn.
    "research": ("", 6, (6, 14, 24)),
    "vision": ("research", 4, (4, 16)),
    "speech": ("research", 2, (2, 16)),
    "ads": ("", 3, (3, 20)),
}


class Load:
    """What it lists has been sent. Once `step` has returned, that has been acknowledged too."""

    def __init__(self, outside, random):
        self.pods = {}
        self.live = []
        self.objects = {}
        """Every version of every queue and group, by its uid."""
        self.revisions = [node(index) for index in range(NODES)]
        """Every version of every node, at the index that its label names."""
        self._outside, self._random, self._numbers = outside, random, count()
        self._queues, self._groups = {}, {}
        """Those that exist, by name."""
        self._newest_gangs = []
        for revision, each in enumerate(self.revisions):
            each["metadata"]["labels"][REVISION] = str(revision)
        outside.send(*self.revisions)

    def step(self, whole=False):
        """A `whole` step adds to every stream."""
        random = self._random
        events = [*self._changed_queues(), *self._against_gangs()]
        events += [*self._new_gang(), *self._new_gang(), *(self._new_pod() for _ in range(random.randint(1, 10)))]
        if whole:
            self._outside.send(pod("INVALID", "invalid"))
        if whole or random.random() < 0.2:
            self._outside.send(self._changed_node())
        while len(self.live) > LIVE_PODS:
            events.append(self._deleted(self.live[random.randrange(len(self.live) - 30)]))
        while len(self._groups) > _LIVE_GROUPS:
            events.append(deletion(self._groups.pop(next(iter(self._groups)))))
        self._outside.send(*(events if random.random() < 0.3 else [{"kind": "List", "items": events}]))

    def delete(self, names):
        self._outside.send(*map(self._deleted, names))

    def _against_gangs(self):
        """Changes that make the placements of the last step's gangs wrong, if those are still on their way."""
        while self._newest_gangs:
            name, minimum = self._newest_gangs.pop()
            match self._random.choice(["member", "group", "minimum", "nothing"]):
                case "member":
                    yield self._deleted(f"{name}-{self._random.randrange(minimum)}")
                case "group":
                    yield deletion(self._groups.pop(name))
                case "minimum":
                    yield self._noted(pod_group(name, minimum + 1), self._groups)

    def _changed_queues(self):
        """One that is deleted comes back in the next step."""
        for name in _QUEUES:
            if name not in self._queues or self._random.random() < 0.5:
                yield self._new_queue(name)
            elif self._random.random() < 0.1:
                yield deletion(self._queues.pop(name))

    def _new_pod(self):
        random = self._random
        rule = random.choice(["plain", "port", "apart", "spread"])
        name, app = f"{rule}-{next(self._numbers)}", f"{rule}-{random.randrange(_APPS)}"
        spec = {"apart": required("podAntiAffinity", app, HOST), "spread": spread(app, ZONE, "DoNotSchedule", 1)}
        requests = {"cpu": f"{random.choice([250, 500, 750, 1500])}m", "memory": f"{random.choice([1, 4, 8])}Gi"}
        new = pod(name, app, requests, **spec.get(rule, {}))
        if rule == "port":
            new["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": random.choice([80, 443])}]
        return self._enrolled(new, self._some_queue())

    def _new_gang(self):
        """Its members are equal, and may be one more than its minimum."""
        random = self._random
        name, minimum, team = f"gang-{next(self._numbers)}", random.randint(2, 4), self._some_queue()
        requests = {"cpu": f"{random.choice([50, 250, 750])}m", "memory": "1Gi"}
        members = [pod(f"{name}-{rank}", "gang", requests) for rank in range(minimum + random.randint(0, 1))]
        members = [self._enrolled(labelled(each, GROUP_LABEL, name), team) for each in members]
        self._newest_gangs.append((name, minimum))
        return [self._noted(pod_group(name, minimum), self._groups), *members]

    def _new_queue(self, name):
        parent, quota, limits = _QUEUES[name]
        new = queue(name, parent=parent, quota={"cpu": str(quota)}, limit={"cpu": str(self._random.choice(limits))})
        return self._noted(new, self._queues)

    def _some_queue(self):
        return self._random.choice(list(_QUEUES)) if self._random.random() < 0.5 else None

    def _enrolled(self, new, team):
        new = labelled(new, QUEUE_LABEL, team) if team else new
        new["metadata"] |= {"uid": name_of(new), "annotations": {"asched.io/payload": _PAYLOAD}}
        self.pods[name_of(new)] = new
        self.live.append(name_of(new))
        return new

    def _noted(self, new, existing):
        new["metadata"]["uid"] = uid = f"version-{len(self.objects)}"
        self.objects[uid] = existing[name_of(new)] = new
        return new

    def _deleted(self, name):
        self.live.remove(name)
        return deletion(self.pods[name])

    def _changed_node(self):
        new = node(self._random.randrange(NODES))
        new["metadata"]["labels"][REVISION] = str(len(self.revisions))
        if self._random.random() < 0.15:
            new["spec"] = {"taints": [{"key": "example.com/drain", "effect": "NoSchedule"}]}
        self.revisions.append(new)
        return new
