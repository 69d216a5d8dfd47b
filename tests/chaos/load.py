"""A tight cluster, and pods that come and go on it."""

from itertools import count

from benchmarks.manifests import HOST, ZONE, deletion, node, pod, required, spread

NODES, LIVE_PODS = 24, 140
REVISION = "example.com/revision"
_PAYLOAD = "x" * 1500  # It makes LOG grow, so that checkpoints and trimming go on.
_APPS = 4


class Load:
    """What it lists has been sent. Once `step` has returned, that has been acknowledged too."""

    def __init__(self, outside, random):
        self.pods = {}
        self.live = []
        self.revisions = [node(index) for index in range(NODES)]
        """Every version of every node, at the index that its label names."""
        self._outside, self._random, self._numbers = outside, random, count()
        for revision, each in enumerate(self.revisions):
            each["metadata"]["labels"][REVISION] = str(revision)
        outside.send(*self.revisions)

    def step(self, whole=False):
        """A `whole` step adds to every stream."""
        random = self._random
        events = [self._new_pod() for _ in range(random.randint(1, 20))]
        if whole:
            self._outside.send(pod("INVALID", "invalid"))
        if whole or random.random() < 0.2:
            self._outside.send(self._changed_node())
        while len(self.live) > LIVE_PODS:
            events.append(deletion(self.pods[self.live.pop(random.randrange(len(self.live) - 20))]))
        self._outside.send(*(events if random.random() < 0.3 else [{"kind": "List", "items": events}]))

    def _new_pod(self):
        random = self._random
        rule = random.choice(["plain", "port", "apart", "spread"])
        name, app = f"{rule}-{next(self._numbers)}", f"{rule}-{random.randrange(_APPS)}"
        spec = {"apart": required("podAntiAffinity", app, HOST), "spread": spread(app, ZONE, "DoNotSchedule", 1)}
        requests = {"cpu": f"{random.choice([250, 500, 750, 1500])}m", "memory": f"{random.choice([1, 4, 8])}Gi"}
        new = pod(name, app, requests, **spec.get(rule, {}))
        if rule == "port":
            new["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": random.choice([80, 443])}]
        new["metadata"] |= {"uid": name, "annotations": {"asched.io/payload": _PAYLOAD}}
        self.pods[name] = new
        self.live.append(name)
        return new

    def _changed_node(self):
        new = node(self._random.randrange(NODES))
        new["metadata"]["labels"][REVISION] = str(len(self.revisions))
        if self._random.random() < 0.15:
            new["spec"] = {"taints": [{"key": "example.com/drain", "effect": "NoSchedule"}]}
        self.revisions.append(new)
        return new
