"""The engine as a plain object: manifests in, decisions out."""

from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from asched.commit.worker import forget
from asched.config.configuration import load_configuration
from asched.engine import gangs
from asched.engine.engine import Engine
from asched.explain.explanation import Explanation, explain
from asched.explain.queues import queues_of
from asched.objects.base import Deletion
from asched.objects.devices import device_lists
from asched.objects.errors import InvalidError, quote
from asched.objects.parse import parse_as, parse_deletion, parse_manifest
from asched.objects.pod import Pod
from asched.snapshot.snapshot import Snapshot
from asched.state.admission import admitted
from asched.state.records import Bind, Outcome, Record, Stored
from asched.state.state import State

Manifest = Mapping[str, Any]


class Scheduled(NamedTuple):
    node: str | None
    devices: Mapping[str, list[str]] = {}
    """By resource, as in a Binding."""


class Scheduler:
    """Holds a cluster in memory and places pods on it, one at a time. It does no I/O, and is not thread-safe.

    `config` is a KubeSchedulerConfiguration. Bad input raises a ValueError that names the field, and changes nothing.
    """

    def __init__(self, config: Manifest | None = None) -> None:
        self._state = State()
        self._snapshot = Snapshot(self._state.catalog)
        self._engine = Engine(load_configuration(config), self._snapshot, rationales=False)
        self._inputs = self._engine.configuration.plugin_inputs
        self._uids = map(str, count(1))

    def apply(self, manifest: Manifest) -> None:
        """Create or replace an object of any kind. A pod with `spec.nodeName` is running there."""
        parsed = parse_manifest(_kind(manifest), manifest, inputs=self._inputs)
        assert isinstance(parsed, Stored)
        self._fold(replace(parsed, uid=next(self._uids)) if isinstance(parsed, Pod) and not parsed.uid else parsed)
        self._engine.prepare()

    def delete(self, manifest: Manifest) -> None:
        """It needs only `kind` and `metadata`."""
        self._fold(parse_deletion(_kind(manifest), manifest))

    def schedule(self, pod: Manifest) -> Scheduled:
        """Pick a node and count the pod there. It never preempts. A pod that is already placed stays where it is.

        A gang's member is kept while it waits. The one that completes the gang places them all.
        """
        engine = self._engine
        parsed = self._pod(pod)
        if (known := self._state.pods.get(parsed.key)) is not None:
            if known.placed and parsed.uid in ("", known.uid):
                return Scheduled(known.node, device_lists(known.assigned))
            self._fold(Deletion(known.key, known.uid, "Pod"))
        if parsed.gang:
            return self._schedule_member(replace(parsed, uid=parsed.uid or next(self._uids)))
        step = engine.choose(parsed, may_preempt=False)
        self._state.catalog.mix.add(parsed.shape.spec)  # Only now, so that `explain` has foretold the choice.
        if not isinstance(step, Bind):
            return Scheduled(None, {})
        uid = parsed.uid or next(self._uids)
        placed = replace(parsed, uid=uid, node=step.node, phase="", nominated="", assigned=step.assigned)
        self._state.pods[placed.key] = placed
        engine.assume(placed, step)
        return Scheduled(step.node, device_lists(step.assigned))

    def _schedule_member(self, pod: Pod) -> Scheduled:
        self._fold(replace(pod, node="", phase=""))
        if (member := self._state.pods.get(pod.key)) is None:
            return Scheduled(None)
        placement = gangs.attempt(self._engine, member, may_preempt=False)
        forget(placement, self._snapshot, self._state)
        self._fold(Outcome("", 0, 0, [placement], len(placement)))
        member = self._state.pods[pod.key]
        return Scheduled(member.node or None, device_lists(member.assigned))

    def explain(self, pod: Manifest) -> Explanation:
        """What `schedule` would find if the pod were not placed yet, and whom it could preempt. It changes nothing."""
        parsed = self._pod(pod)
        with self._snapshot.transaction():
            self._snapshot.take_out(parsed.key)
            found = explain(self._engine, parsed)
            found.queues = queues_of(parsed, self._snapshot, self._state)
            return found

    def _pod(self, manifest: Manifest) -> Pod:
        if (kind := _kind(manifest)) not in ("Pod", None):
            raise InvalidError("kind", f"{quote(kind)} is not Pod")
        return admitted(parse_as(Pod, manifest, inputs=self._inputs), self._state.catalog)

    def _fold(self, record: Record) -> None:
        self._snapshot.apply(self._state.fold([record]))
        self._state.lifecycle.departed.clear()  # No message can be late here, so a uid may come back.


def _kind(manifest: Manifest) -> object:
    try:
        return manifest.get("kind")
    except AttributeError:
        raise InvalidError("", f"a manifest is a mapping, not {type(manifest).__name__}") from None
