"""Random manifests from a vocabulary so small that they keep running into each other."""

from tests.support import manifests as m
from tests.support.manifests import GPU, HOSTNAME, MB, ZONE

FEATURES = (
    "resources",
    "taints",
    "node affinity",
    "ports",
    "pod affinity",
    "spread",
    "groups",
    "images",
    "claims",
    "disks",
    "priorities",
    "devices",
)
REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))
NAMESPACES = ("default", "default", "default", "other")
CLAIMS, VOLUMES, CLASSES = ("c0", "c1", "c2"), ("v0", "v1", "v2"), ("local", "cloud")
_ZONES, _APPS = ("east", "west", "north"), ("web", "db")
_IMAGES = ("app:1", "docker.io/library/app:1", "app:2", "example.com/big:latest")
DRIVERS = ("csi.example.com", "ebs.csi.aws.com")
_EBS_ZONE, _BETA_ZONE = "topology.ebs.csi.aws.com/zone", "failure-domain.beta.kubernetes.io/zone"


class Objects:
    """Each method gives the arguments of one builder. Only the features that are on appear, so each runs deep."""

    def __init__(self, random, features, nodes):
        self.random, self.features, self.nodes = random, features, nodes
        self._by_capacity = self.chance(0.4, "claims")
        """Most claims then wait for one driver, which reports its capacity."""
        self._classes = CLASSES[:1] if self._by_capacity else CLASSES

    def pick(self, *options):
        return self.random.choice(options)

    def some(self, options, most=2):
        return self.random.sample(options, self.random.randint(1, min(most, len(options))))

    def chance(self, probability, feature=None):
        return (feature is None or feature in self.features) and self.random.random() < probability

    def _labels(self, **choices):
        return {key: self.pick(*values) for key, values in choices.items() if self.chance(0.8)}

    def node(self):
        pick, chance = self.pick, self.chance
        labels = self._labels(**{ZONE: _ZONES, "rack": ("1", "2", "3", "")})
        labels |= {key: pick(*_ZONES) for key in (_EBS_ZONE, _BETA_ZONE) if chance(0.3)}
        taints = [m.taint(key, pick("NoSchedule", "PreferNoSchedule")) for key in "ab" if chance(0.35, "taints")]
        return {
            "cpu": pick("2", "2", "4", "3500m", None if chance(0.3, "resources") else "4"),
            "memory": pick("4Gi", "8Gi", "7E" if chance(0.2, "resources") else "6G"),
            "pods": pick(2, 3, 110) if "resources" in self.features else 110,
            "resources": {key: pick(1, 2, 4) for key in (GPU, "ephemeral-storage") if chance(0.5, "resources")}
            | ({GPU: pick(1, 2, 3)} if chance(0.8, "devices") else {}),
            "labels": labels,
            "images": {name: pick(10, 300, 900, 2500) * MB for name in _IMAGES if chance(0.4, "images")},
            "taints": taints,
            "unschedulable": chance(0.25, "taints"),
            "features": ["UserNamespacesHostNetworkSupport"] if chance(0.5, "taints") else [],
        }

    def pod(self):
        pick, chance = self.pick, self.chance
        tight = not {"resources", "priorities"}.isdisjoint(self.features)
        owner = {"kind": "ReplicaSet", "name": "set", "controller": True}
        whole = {key: pick(1, 2) for key in (GPU, "ephemeral-storage") if chance(0.2, "resources")}
        whole |= {GPU: pick(1, 1, 2)} if chance(0.3, "devices") else {}
        fraction = {"asched.io/gpu-fraction": pick("0.2", "0.5", "0.7")} if chance(0.8, "devices") else {}
        return {
            "labels": self._labels(app=_APPS, tier=("1", "2"), index=("0", "1", "2")),
            "metadata": {"ownerReferences": [owner] if chance(0.4, "groups") else [], "annotations": fraction},
            "cpu": pick(None, "500m", "1", "1", "1500m", "2") if tight else pick(None, "0", "50m"),
            "memory": pick("50E", "4E") if chance(0.06, "resources") else pick(None, "100Mi", "2Gi" if tight else "1M"),
            "resources": whole,
            "image": pick(*_IMAGES, "example.com/big"),
            "host_port": pick(80, 81, 144) if chance(0.6, "ports") else None,
            "claims": self.some(CLAIMS) if chance(0.7, "claims") else (),
            "volumes": [self._disk()] if chance(0.6, "disks") else [],
            "priority": pick(-5, 0, 0, 1, 10, 100) if "priorities" in self.features else 0,
            "preemptionPolicy": "Never" if chance(0.05) else "",
            "tolerations": [{"key": key, "operator": "Exists"} for key in "ab" if chance(0.3, "taints")],
            "hostNetwork": chance(0.3, "taints"),
            "hostUsers": False,
            "nodeSelector": {ZONE: pick(*_ZONES)} if chance(0.2, "node affinity") else {},
            "affinity": {
                "nodeAffinity": self._node_affinity(),
                "podAffinity": self._pod_affinity(0.25),
                "podAntiAffinity": self._pod_affinity(0.35),
            },
            "topologySpreadConstraints": [self._spread(key) for key in (ZONE, HOSTNAME) if chance(0.4, "spread")],
        }

    def _disk(self):
        name, read_only = self.pick("v0", "d1"), self.chance(0.5)
        sources = {"awsElasticBlockStore": {"volumeID": name}, "gcePersistentDisk": {"pdName": name}}
        kind = self.pick(*sources)
        return {"name": "disk", kind: sources[kind] | {"readOnly": read_only}}

    def _expression(self, key, values):
        operator = self.pick("In", "In", "NotIn", "Exists", "DoesNotExist")
        return {"key": key, "operator": operator} | ({"values": self.some(values)} if "In" in operator else {})

    def _node_term(self):
        by_name = {"key": "metadata.name", "operator": self.pick("In", "NotIn"), "values": [self.pick(*self.nodes)]}
        by_number = {"key": "rack", "operator": self.pick("Gt", "Lt"), "values": ["2"]}
        by_zone = self._expression(ZONE, _ZONES)
        return self.pick({"matchFields": [by_name]}, {"matchExpressions": [by_number]}, {"matchExpressions": [by_zone]})

    def _node_affinity(self):
        terms = {}
        if self.chance(0.4, "node affinity"):
            terms[REQUIRED] = {"nodeSelectorTerms": [self._node_term() for _ in range(self.pick(1, 2))]}
        if self.chance(0.4, "node affinity"):
            terms[PREFERRED] = [{"weight": weight, "preference": self._node_term()} for weight in (7, 50)]
        return terms

    def _selector(self):
        by_label = {"matchLabels": {"app": self.pick(*_APPS)}}
        by_tier = {"matchExpressions": [self._expression("tier", ("1", "2"))]}
        excluding = [{"key": "index", "operator": "NotIn", "values": self.some(("0", "1", "2"))}]
        by_several = {"matchExpressions": [self._expression("app", _APPS), *excluding, *by_tier["matchExpressions"]]}
        return self.pick(by_label, by_label, by_label, by_tier, by_label | by_tier, by_several, {})

    def _pod_term(self):
        selected = {"namespaceSelector": {"matchExpressions": [self._expression("team", ("red", "blue"))]}}
        where = self.pick({}, {}, {"namespaces": ["default", "other"]}, selected, selected | {"namespaces": ["other"]})
        return {"labelSelector": self._selector(), "topologyKey": self.pick(HOSTNAME, ZONE, "rack"), **where}

    def _pod_affinity(self, probability):
        terms = {}
        if self.chance(probability, "pod affinity"):
            terms[REQUIRED] = [self._pod_term() for _ in range(self.pick(1, 1, 2))]
        if self.chance(probability, "pod affinity"):
            terms[PREFERRED] = [{"weight": self.pick(3, 70), "podAffinityTerm": self._pod_term()}]
        return terms

    def _spread(self, key):
        hard = self.chance(0.6)
        return m.spread(
            {},
            key,
            max_skew=self.pick(1, 1, 2),
            hard=hard,
            labelSelector=self._selector(),
            nodeAffinityPolicy=self.pick("Honor", "Ignore"),
            nodeTaintsPolicy=self.pick("Honor", "Ignore"),
            **({"minDomains": 3} if hard and self.chance(0.3) else {}),
        )

    def namespace(self):
        return {"labels": self._labels(team=("red", "blue"))}

    def service(self):
        return {"selector": self.pick({"app": self.pick(*_APPS)}, {"tier": "1"}, {"app": "web", "index": "0"})}

    def replica_set(self):
        return {"spec": {"selector": self._selector()}}

    def budget(self):
        bound = self.pick({"allowed": self.pick(0, 1, 2)}, {"minAvailable": self.pick(1, "50%")}, {"maxUnavailable": 1})
        return {"labels": self.pick({"app": self.pick(*_APPS)}, {"tier": "1"}), **bound}

    def volume(self):
        in_tree = self.chance(0.3)
        return {
            "size": self.pick("1Gi", "5Gi"),
            "storage_class": self.pick(*self._classes),
            "nodes": self.some(self.nodes, 3) if self.chance(0.4) else None,
            "labels": {self.pick(ZONE, _BETA_ZONE): "__".join(self.some(_ZONES))} if self.chance(0.6) else {},
            "claimRef": {"name": self.pick(*CLAIMS), "uid": self.pick("", "", "gone")} if self.chance(0.2) else None,
            "accessModes": ["ReadWriteOnce", "ReadWriteOncePod"][: self.pick(1, 2)],
            "driver": None if in_tree else self.pick(*DRIVERS),
            "awsElasticBlockStore": {"volumeID": self.pick(*VOLUMES)} if in_tree else None,
        }

    def claim(self):
        return {
            "size": self.pick("1Gi", "1Gi", "2Gi"),
            "storage_class": self.pick(*self._classes),
            "volume": self.pick(*VOLUMES) if self.chance(0.1 if self._by_capacity else 0.5) else None,
            "bound": self.chance(0.8),
            "accessModes": ["ReadWriteOncePod" if self.chance(0.2) else "ReadWriteOnce"],
        }

    def storage_class(self):
        zones = {"matchLabelExpressions": [{"key": ZONE, "values": self.some(_ZONES)}]}
        return {
            "provisioner": DRIVERS[0] if self._by_capacity else self.pick("kubernetes.io/no-provisioner", *DRIVERS),
            "waits": self._by_capacity or self.chance(0.9),
            "allowedTopologies": [zones] if self.chance(0.1 if self._by_capacity else 0.4) else [],
        }

    def csi_driver(self):
        return {"reports_capacity": self.chance(0.9 if self._by_capacity else 0.3)}

    def capacity(self):
        labels = self.pick({ZONE: self.pick(*_ZONES)}, {HOSTNAME: self.pick(*self.nodes)}, {})
        size = self.pick("1Gi", "5Gi", "9Gi", None) if labels else self.pick("1Mi", "1Gi", "3Gi")
        return {"storage_class": self.pick(*self._classes), "size": size, "labels": labels}

    def attachment(self):
        return {"volume": self.pick(*VOLUMES), "node": self.pick(*self.nodes), "driver": self.pick(*DRIVERS)}

    def csi_node(self):
        counts = (2, 9) if self._by_capacity else (0, 1, 1, 2)
        drivers = [{"name": name, "allocatable": {"count": self.pick(*counts)}} for name in self.some(DRIVERS)]
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": self.pick("", "kubernetes.io/aws-ebs")}
        return {"spec": {"drivers": drivers}, "metadata": {"annotations": migrated}}
