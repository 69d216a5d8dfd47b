"""Random histories of a cluster, played into one long-lived snapshot and engine.

Hypothesis picks the features, the size and a list of events, each a kind and a seed. So a failing history shrinks to
the events that matter, and its manifests are printed. Set HISTORIES=5000 to run that many fresh ones.
"""

import os
from functools import partial
from itertools import count, cycle, islice
from random import Random

from hypothesis import HealthCheck, example, given, note, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.config.configuration import load_configuration
from asched.engine.engine import Engine
from asched.objects.parse import parse_deletion, parse_manifest
from asched.objects.pod import UNSCHEDULABLE, Failure
from asched.plugins.registry import CLASSIC
from asched.snapshot.snapshot import Snapshot
from asched.state.records import Fail, Outcome
from asched.state.state import State
from tests.engine.random_objects import (
    CLAIMS,
    CLASSES,
    DRIVERS,
    FEATURES,
    NAMESPACES,
    PREFERRED,
    REQUIRED,
    VOLUMES,
    Objects,
)
from tests.support import manifests as m
from tests.support.manifests import GPU, ZONE

_RESOURCES = [{"name": name} for name in ("cpu", "memory", GPU, "ephemeral-storage")]
_CURVE = {"shape": [{"utilization": at, "score": score} for at, score in ((10, 0), (60, 10), (100, 3))]}
_IN_A_RACK = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
_WITH_ARGS = {
    "NodeResourcesFit": {
        "scoringStrategy": {
            "type": "RequestedToCapacityRatio",
            "resources": _RESOURCES,
            "requestedToCapacityRatio": _CURVE,
        }
    },
    "NodeResourcesBalancedAllocation": {"resources": _RESOURCES},
    "ImageLocality": {"literalNames": True},
    "VolumeBinding": _CURVE,
    "InterPodAffinity": {"hardPodAffinityWeight": 40},
    "PodTopologySpread": {
        "defaultingType": "List",
        "defaultConstraints": [
            {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
            {"topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"},
        ],
    },
}
_MOST = {"type": "MostAllocated", "resources": [each | {"weight": 1 + n} for n, each in enumerate(_RESOURCES)]}
_ADDED = {REQUIRED: {"nodeSelectorTerms": [_IN_A_RACK]}, PREFERRED: [{"weight": 5, "preference": _IN_A_RACK}]}
CONFIGURATION = load_configuration(
    m.configuration(
        m.profile(args={"VolumeBinding": _CURVE}),
        m.profile("most", args={"NodeResourcesFit": {"scoringStrategy": _MOST}, "VolumeBinding": _CURVE}),
        m.profile("with-args", args=_WITH_ARGS),
        m.profile(
            "reordered",
            filter={"enabled": [{"name": name} for name in ("InterPodAffinity", "VolumeRestrictions", "NodePorts")]},
            args={"NodeAffinity": {"addedAffinity": _ADDED}, "VolumeBinding": _CURVE},
        ),
        m.profile("pulls", scores={"ImagePull": 1, "GpuFragmentation": 2}),
        m.profile("classic", scores={plugin.name: 1 for plugin in CLASSIC}),
        m.profile(
            "labels",
            scores={"ServiceAntiAffinityPriority": 2, "NodeLabelPriority": 3, "DumbSpreadingPriority": 1},
            args={
                "ServiceAntiAffinityPriority": {"label": ZONE},
                "NodeLabelPriority": {"label": "rack", "presence": False},
                "DumbSpreadingPriority": {"denominator": 4},
            },
        ),
    )
)

_EVENTS = ("pod", "pod", "attempt", "attempt", "nominate", "node", "node", "object", "object", "leave", "delete")
_seeds = st.integers(0, 2**32)


def for_histories(examples, *, sizes):
    """Runs a test on histories: the arguments of `World`, and a list of events for `World.play`."""
    features = st.sets(st.sampled_from(FEATURES), min_size=1, max_size=5).map(sorted)
    events = st.lists(st.tuples(st.sampled_from(_EVENTS), _seeds), max_size=15)
    # Hypothesis keeps a list short. Several in a row make a long history that can still shrink to nothing.
    long = st.tuples(*[events] * 4).map(lambda parts: [event for part in parts for event in part])
    more = int(os.environ.get("HISTORIES", 0))

    def decorate(test):
        return settings(
            max_examples=more or examples,
            derandomize=not more,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )(given(st.tuples(st.tuples(_seeds, features, st.sampled_from(sizes)), long))(test))

    return decorate


def and_each_feature(rounds, *, size):
    """Adds fixed histories, so that what a test is sure to cover does not depend on Hypothesis's draws."""

    def decorate(test):
        random = Random(0)
        for feature in [*FEATURES, *["claims"] * 4] * rounds:  # Four plugins share that one.
            events = [(random.choice(_EVENTS), random.getrandbits(32)) for _ in range(30)]
            test = example(((random.getrandbits(32), [feature], size), events))(test)
        return test

    return decorate


class World:
    def __init__(self, seed, features, size, probes=5):
        self.state = State()
        self.snapshot = Snapshot(self.state.catalog)
        self.engine = Engine(CONFIGURATION, self.snapshot)
        self.random, self._seed = Random(seed), seed
        self._nodes = [f"n{number}" for number in range(size + 1)]
        self._pods = [f"p{number}" for number in range(3 * size + 2)]
        self._make = make = Objects(self.random, features, self._nodes)
        self._arguments, self._uids, self._changes = {}, count(), []

        self._others = [("Namespace", partial(m.manifest, "Namespace"), make.namespace, ("default", "other"))]
        if "groups" in features or "spread" in features:
            self._others.append(("Service", m.service, make.service, ("s0", "s1")))
            self._others.append(("ReplicaSet", partial(m.manifest, "ReplicaSet"), make.replica_set, ("set",)))
        if "priorities" in features:
            self._others.append(("PodDisruptionBudget", m.budget, make.budget, ("b0", "b1")))
        if "claims" in features:
            self._others.append(("PersistentVolume", m.volume, make.volume, VOLUMES))
            self._others.append(("PersistentVolumeClaim", m.claim, make.claim, CLAIMS))
            self._others.append(("StorageClass", m.storage_class, make.storage_class, CLASSES))
            self._others.append(("CSIDriver", m.csi_driver, make.csi_driver, DRIVERS[:1]))
            self._others.append(("CSIStorageCapacity", m.capacity, make.capacity, ("s0", "s1", "s2", "s3")))
            self._others.append(("VolumeAttachment", m.attachment, make.attachment, ("a0", "a1")))
        if "claims" in features or "disks" in features:
            self._others.append(("CSINode", partial(m.manifest, "CSINode"), make.csi_node, self._nodes))

        # Probes are asked about again and again, and pods to be placed are their equals, so caches get used.
        profiles = self.random.sample(list(CONFIGURATION.profiles), len(CONFIGURATION.profiles))
        self.templates = [make.pod() | {"schedulerName": profile} for profile in islice(cycle(profiles), probes)]
        self.probes = [self.parsed_pod("probe", **template) for template in self.templates]
        for name in self._nodes[:size]:
            self._put("Node", m.node, make.node, name)
        for kind, build, arguments, names in self._others:
            for name in names:
                self._put(kind, build, arguments, name)
        for _ in range(make.pick(0, size, 3 * size)):
            self._pod()

    def parsed_pod(self, name, **arguments):
        if GPU in arguments.get("resources", ()):  # A pod that was varied may ask for a fraction too.
            arguments["metadata"] = arguments["metadata"] | {"annotations": {}}
        manifest = m.pod(name, **arguments)
        note(str(manifest))
        return replace(parse_manifest("Pod", manifest), uid=f"uid-{next(self._uids)}")

    def afresh(self):
        """An engine that has seen nothing but the present."""
        engine = Engine(CONFIGURATION, Snapshot.of(self.state))
        engine.round_robin.picks = self.engine.round_robin.picks
        return engine

    def play(self, kind, seed):
        """Returns what the event changed."""
        note(f"-- {kind}")
        self.random.seed(f"{self._seed} {kind} {seed}")  # Hypothesis favours a few numbers.
        self._changes = []
        getattr(self, f"_{kind}")()
        return self._changes

    def attempt(self, pod):
        return self.engine.attempt(pod)

    def _fold(self, record):
        changes = self.state.fold([record])
        self.snapshot.apply(changes)
        self._changes += changes

    def _varied(self, key, fresh):
        """Mostly, an object that exists changes in a few fields only."""
        known = self._arguments.get(key)
        if known and known.keys() == fresh.keys() and self._make.chance(0.7):
            fresh = {name: value if self._make.chance(0.4) else known[name] for name, value in fresh.items()}
        self._arguments[key] = fresh
        return fresh

    def _put(self, kind, build, arguments, name):
        manifest = build(name, **self._varied((kind, name), arguments()))
        note(str(manifest))
        self._fold(parse_manifest(kind, manifest))

    def _remove(self, kind, name, namespace=None):
        note(f"delete {kind} {name}")
        self._fold(parse_deletion(kind, m.manifest(kind, name, namespace=namespace)))

    def _node(self):
        self._put("Node", m.node, self._make.node, self._make.pick(*self._nodes))

    def _object(self):
        kind, build, arguments, names = self._make.pick(*self._others)
        self._put(kind, build, arguments, self._make.pick(*names))

    def _delete(self):
        kind, *_, names = self._make.pick(*self._others) if self._make.chance(0.6) else ("Node", self._nodes)
        self._remove(kind, self._make.pick(*names))

    def _pod(self):
        make = self._make
        name, namespace = make.pick(*self._pods), make.pick(*NAMESPACES)
        arguments = self._varied((namespace, name), make.pod() | {"node": make.pick(*self._nodes)})
        status = {"phase": "Succeeded" if make.chance(0.05) else "Running"}
        if make.chance(0.8):
            status["startTime"] = f"2025-01-0{make.pick(1, 2, 3)}T00:00:00Z"
        pod = self.parsed_pod(name, namespace=namespace, status=status, **arguments)
        self._fold(replace(pod, deleting=make.chance(0.1)))

    def _leave(self):
        if self.state.pods:
            pod = self._make.pick(*self.state.pods.values())
            self._remove("Pod", pod.name, pod.namespace)

    def _pending(self):
        """One that waits already, or a new one."""
        make, waiting = self._make, [pod for pod in self.state.pods.values() if pod.pending]
        if waiting and make.chance(0.3):
            return make.pick(*waiting)
        self._fold(pod := self.parsed_pod(f"new-{next(self._uids)}", **make.pick(*self.templates)))
        return self.state.pods[pod.key]

    def _commit(self, step):
        note(str(step))
        self._fold(Outcome("", 0, 0, [(step,)], 1))

    def _nominate(self):
        pod, node = self._pending(), self._make.pick(*self.state.nodes, "")
        self._commit(Fail(pod.key, pod.uid, Failure(UNSCHEDULABLE, "nominated by the test"), node))

    def _attempt(self):
        """As a worker does: assume, then learn whether the binder agreed."""
        step = self.attempt(self._pending())
        if self._make.chance(0.85):
            self._commit(step)
        forget([step], self.snapshot, self.state)
