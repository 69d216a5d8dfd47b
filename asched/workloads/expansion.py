"""From an input to the objects that a scheduler would see, once admission and the controllers have done their part.

What a cluster already has, such as the objects of a dump, has been admitted and is not admitted again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Generic, Protocol, TypeVar

import msgspec

from asched.objects.errors import InvalidError
from asched.objects.parse.kinds import find_kind
from asched.objects.parse.schema import is_custom
from asched.workloads import schema
from asched.workloads.admission import Admission, needs_name, with_generated_name
from asched.workloads.adoption import adopted
from asched.workloads.fields import (
    CLAIM,
    POD,
    VOLUME,
    Key,
    Manifest,
    exists,
    field,
    is_active,
    is_finished,
    key_of,
    mappings,
    name_of,
    text,
    uid_of,
)
from asched.workloads.foreign import has_pod_template, would_make_pods
from asched.workloads.inventory import Inventory, owners_of
from asched.workloads.limit_ranges import LimitRanges, RefusedError, check_limit_range
from asched.workloads.nodes import registered
from asched.workloads.planning import Plan, Planner
from asched.workloads.purpose import Outcome, Purpose
from asched.workloads.quotas import Quotas, check_quota
from asched.workloads.rollouts import Rollout
from asched.workloads.schema import Autoscaler, LimitRange, ResourceQuota, ScaledObject, Workload
from asched.workloads.volumes import claim_names, ephemeral_claims

MAX_PODS = 500_000
MAX_BYTES = 256 << 20
"""The most that all workloads together may expand to. The bytes are those of the templates as JSON, once per pod."""
_BYTES_PER_OBJECT = 128  # The kind and the name, which a template lacks.
_BINDINGS = {CLAIM: "volumeName", VOLUME: "claimRef"}


class Document(Protocol):
    """A manifest or a watch event that is not validated yet."""

    @property
    def object(self) -> Manifest:
        """The manifest, or the one in the watch event."""

    @property
    def is_event(self) -> bool: ...

    @property
    def is_deletion(self) -> bool: ...

    def error(self, path: str, cause: str) -> Exception:
        """What to raise about one of its fields."""


D = TypeVar("D", bound=Document)
_T = TypeVar("_T")


@dataclass(slots=True)
class Item(Generic[D]):
    """An object, with the document that it is or was made from."""

    document: D
    manifest: Manifest
    template: str | None = None
    """If it was made, the path of its template in the document."""


@dataclass(frozen=True)
class Expansion(Generic[D]):
    items: list[Item[D]]
    """The objects of the kinds that asched stores, in the order of the input."""
    remarks: list[tuple[D, str, Outcome]]
    workloads: dict[Key, Workload]
    """A CronJob is here as its Job, and a JobSet as the first Job too if all of its Jobs are alike."""
    admission: Admission
    """With the cluster as the items leave it, for the pods that a what-if creates."""
    rollouts: list[Rollout]
    """Those that are yet to be played out. Their pods are not among the items."""


def expand(
    documents: Sequence[D],
    purpose: Purpose = Purpose.SIMULATE,
    *,
    nodes: Iterable[Manifest] = (),
    prospects: Iterable[Manifest] = (),
    seed: str = "",
) -> Expansion[D]:
    """DaemonSets get pods on `nodes` as well as on those of the input. `prospects` are nodes that may be added later.

    `seed` picks the names for `generateName`. It raises what a document's `error` gives.
    """
    return _Expander(documents, purpose, seed).run(nodes, prospects)


class _Expander(Generic[D]):
    def __init__(self, documents: Sequence[D], purpose: Purpose, seed: str) -> None:
        self._purpose = purpose
        self._inventory = Inventory()
        self._remarks: dict[tuple[int, str], tuple[D, str, Outcome]] = {}
        self._workloads: dict[Key, Workload] = {}
        self._seeds = ((seed, number) for number in count())
        self._replaced: dict[Key, Manifest] = {}
        self._given = [item for document in documents if (item := self._receive(document))]
        self._adopt()
        self._held = self._inventory.copy()
        self._gone: dict[Key, Manifest] = {}
        """The objects of the input that controllers delete."""
        admits = purpose is not Purpose.DELETE
        limit_ranges = [each for _, each in self._parsed(LimitRange, _checked_limit_range)] if admits else []
        quotas = [each for _, each in self._parsed(ResourceQuota, _checked_quota)] if admits else []
        self._admission = Admission(self._inventory, LimitRanges(limit_ranges), Quotas(quotas, self._inventory))

    def run(self, nodes: Iterable[Manifest], prospects: Iterable[Manifest]) -> Expansion[D]:
        autoscalers = self._parsed(Autoscaler, schema.parse_autoscaler)
        autoscalers += self._parsed(ScaledObject, schema.parse_scaled_object)
        targets = {each.target: each for _, each in autoscalers}
        plans = self._plans(Planner(self._held, self._purpose, targets, nodes, prospects, self._replaced))
        for document, autoscaler in autoscalers:
            if autoscaler.target not in self._held:
                kind, _, name = autoscaler.target
                self._say(document, f"has no effect, since the input has no {kind} {name}", Outcome.NOTED)
        every_plan = [plan for each in plans.values() for plan in each]
        for pod in (pod for plan in every_plan for pod in plan.change.delete):
            self._delete(pod)  # First, since that frees quota.
        items: list[Item[D]] = []
        for index, item in enumerate(self._given):
            if _is_stored(item.manifest):
                items += self._admitted(item)
            for plan in plans.get(index, ()):
                items += self._made(item.document, plan)
        self._gone |= {key_of(each): each for each in self._admission.volumes.detach(list(self._gone.values()))}
        if self._gone:
            items = [each for each in items if each.template is not None or key_of(each.manifest) not in self._gone]
        items = self._with_claims_bound(items)
        rollouts = [plan.rollout for plan in every_plan if plan.rollout]
        return Expansion(items, list(self._remarks.values()), self._workloads, self._admission, rollouts)

    def _say(self, document: D, cause: str, outcome: Outcome) -> None:
        if self._purpose is not Purpose.DELETE:
            self._remarks[id(document), cause] = document, cause, outcome

    # Reading

    def _receive(self, document: D) -> Item[D] | None:
        manifest = document.object
        if document.is_deletion:
            uid = uid_of(self._inventory.get(key_of(manifest)) or {})
            if uid_of(manifest) in ("", uid) or not (uid or document.object.get("kind") == POD):  # As the fold does.
                self._inventory.remove(key_of(manifest))
            return Item(document, manifest)
        if needs_name(manifest) and self._purpose is not Purpose.DELETE:
            candidates = (with_generated_name(manifest, seed) for seed in self._seeds)
            manifest = next(each for each in candidates if key_of(each) not in self._inventory)
        kind = text(manifest, "kind")
        if kind == "Node":
            manifest = registered(manifest)
        elif kind in _BINDINGS and not exists(manifest):
            known = self._inventory.get(key_of(manifest)) or {}
            if exists(known) and field(known, "spec", _BINDINGS[kind]):
                return None  # Applying its manifest again does not undo a binding.
        elif kind != POD and not document.is_event and (schema.schema_of(manifest) or has_pod_template(manifest)):
            known = self._inventory.get(key := key_of(manifest)) or {}
            if known and _are_one_kind(known, manifest):
                if uid_of(manifest) and not uid_of(known):
                    self._replaced[key] = manifest
                    return None  # A manifest is applied over a dump, whichever comes first.
                self._replaced.setdefault(key, known)
        self._inventory.put(manifest)
        return Item(document, manifest)

    def _adopt(self) -> None:
        owned = {id(self._inventory.get(key_of(each))): each for each in adopted(self._inventory)}
        for item in self._given if owned else ():
            if manifest := owned.get(id(item.manifest)):
                item.manifest = manifest
                self._inventory.put(manifest)

    def _is_latest(self, item: Item[D]) -> bool:
        """Of a repeat, the later counts. An object with no name repeats none, and is an error."""
        latest = self._held.get(key_of(item.manifest))
        if latest is item.manifest or not name_of(item.manifest):
            return True
        return latest is not None and not _are_one_kind(latest, item.manifest)

    def _parsed(self, kind: type, parse: Callable[[Manifest], _T]) -> list[tuple[D, _T]]:
        parsed = []
        for item in self._given:
            if schema.schema_of(item.manifest) is kind and self._is_latest(item):
                with _blaming(item.document):
                    parsed.append((item.document, parse(item.manifest)))
        return parsed

    # Planning

    def _plans(self, planner: Planner) -> dict[int, list[Plan]]:
        """By the index of each workload. No pod is made yet."""
        plans: dict[int, list[Plan]] = {}
        size = _Size()
        for index, item in enumerate(self._given):
            document, manifest = item.document, item.manifest
            if manifest.get("kind") == POD or not self._is_latest(item):
                continue
            if schema.is_workload(manifest) and not document.is_event:
                with _blaming(document):
                    plans[index] = [size.add(plan) for plan in planner.plans(manifest, partial(self._say, document))]
                self._note_workloads(manifest, plans[index])
            elif would_make_pods(manifest) and not planner.is_served(manifest):
                kind = f"{text(manifest, 'apiVersion')} {manifest.get('kind')}".strip()
                what = "a watch event" if schema.is_workload(manifest) else f"the kind {kind}"
                self._say(document, f"is left out, since asched makes no pods for {what}", Outcome.LEFT_OUT)
        return plans

    def _note_workloads(self, manifest: Manifest, plans: Sequence[Plan]) -> None:
        if len({plan.path for plan in plans}) == 1:
            self._workloads[key_of(manifest)] = plans[0].workload
        if manifest["kind"] == "JobSet":
            self._workloads |= {plan.workload.key: plan.workload for plan in plans}

    # Creating

    def _made(self, document: D, plan: Plan) -> Iterator[Item[D]]:
        refused_claims = set[str]()
        for manifest in plan.change.create:
            kind = manifest["kind"]
            if (held := self._held.get(key_of(manifest))) and key_of(held) not in self._gone:
                if not (kind == POD and is_finished(held) and plan.workload.key in owners_of(held)):
                    continue
                self._delete(held)
            # A StatefulSet makes no pod until it has made that pod's claims.
            if refused_claims and not refused_claims.isdisjoint(claim_names(manifest)):
                continue
            template = f"{plan.path}.volumeClaimTemplates[]" if kind == CLAIM else f"{plan.path}.template"
            admitted = self._admitted(Item(document, manifest, template))
            if kind == CLAIM and not admitted:
                refused_claims.add(name_of(manifest))
            yield from admitted

    def _delete(self, pod: Manifest) -> None:
        if self._purpose is not Purpose.DELETE:
            self._gone[key_of(pod)] = pod
            self._inventory.remove(key_of(pod))
            self._admission.quotas.refund(pod)

    def _admitted(self, item: Item[D]) -> list[Item[D]]:
        """The object as the API server would store it, after the claims of its ephemeral volumes. Empty if refused."""
        manifest = item.manifest
        kind = manifest.get("kind")
        is_made = item.template is not None
        is_running = kind == POD and bool(text(manifest, "spec", "nodeName"))
        if not is_made and (is_running or item.document.is_deletion or key_of(manifest) in self._gone):
            return [item]
        is_latest = is_made or self._is_latest(item)
        if kind in (POD, CLAIM) and (is_made or not (exists(manifest) or item.document.is_event)):
            try:
                item.manifest = self._admission.pod(manifest) if kind == POD else self._admission.claim(manifest)
            except RefusedError as error:
                what = f"its {'pods' if kind == POD else 'claims'}" if is_made else "it"
                self._say(item.document, f"the API server would refuse {what}: {error}", Outcome.REFUSED)
                if is_latest and kind == CLAIM:
                    self._inventory.remove(key_of(manifest))
                return []
        if not is_latest:
            return [item]
        self._inventory.put(item.manifest)
        return [*self._ephemeral_claims(item), item] if kind == POD and is_active(manifest) else [item]

    def _ephemeral_claims(self, pod: Item[D]) -> Iterator[Item[D]]:
        for index, claim in ephemeral_claims(pod.manifest):
            if key_of(claim) not in self._inventory:
                path = f"{pod.template or ''}.spec.volumes[{index}].ephemeral.volumeClaimTemplate".lstrip(".")
                yield from self._admitted(Item(pod.document, claim, path))

    def _with_claims_bound(self, items: list[Item[D]]) -> list[Item[D]]:
        """Claims that name their volume come first, so that no other takes it."""
        stored = [each for each in items if text(each.manifest, "kind") in _BINDINGS]
        latest = {key: each for each in stored if self._inventory.get(key := key_of(each.manifest)) is each.manifest}
        volumes = self._admission.volumes
        volumes.free_unclaimed()
        claims = [each for (kind, _, _), each in latest.items() if kind == CLAIM]
        provisioned = []
        for claim in sorted(claims, key=lambda each: not text(each.manifest, "spec", "volumeName")):
            new = (each for each in volumes.sync(claim.manifest) if key_of(each) not in latest)
            provisioned += [Item(claim.document, each, "") for each in new]
        for key, item in latest.items():
            item.manifest = self._inventory.get(key) or item.manifest
        return provisioned + items


class _Size:
    """Of the plans so far."""

    def __init__(self) -> None:
        self._pods = 0
        self._bytes = 0

    def add(self, plan: Plan) -> Plan:
        if pod_count := plan.change.pod_count:
            self._pods += pod_count
            self._bytes += pod_count * _bytes_per_pod(plan.workload)
        if self._pods > MAX_PODS:
            raise InvalidError("", f"with it, workloads expand to {self._pods:,} pods; the limit is {MAX_PODS:,}")
        if self._bytes > MAX_BYTES:
            raise InvalidError("", f"with it, workloads expand to {self._bytes:,} bytes; the limit is {MAX_BYTES:,}")
        return plan


def _bytes_per_pod(workload: Workload) -> int:
    """With its claims, each of which repeats the selector's labels."""
    claims = workload.spec.volume_claim_templates
    ephemeral = sum("ephemeral" in each for each in mappings(workload.spec.template.spec, "volumes"))
    templates = len(msgspec.json.encode([workload.spec.template, *claims]))
    names = _BYTES_PER_OBJECT + len(workload.name) + len(workload.namespace)
    return templates + (1 + ephemeral) * names + len(claims) * (names + len(msgspec.json.encode(workload.match_labels)))


def _are_one_kind(first: Manifest, second: Manifest) -> bool:
    """Of two with one key. Knative has a Service, and Volcano a Job."""
    return is_custom(text(first, "apiVersion")) == is_custom(text(second, "apiVersion"))


def _is_stored(manifest: Manifest) -> bool:
    """What is of no kind that is read here passes too, to be refused by the parser."""
    if find_kind(manifest.get("kind"), manifest.get("apiVersion")):
        return True
    return not (schema.schema_of(manifest) or has_pod_template(manifest))


def _checked_limit_range(manifest: Manifest) -> LimitRange:
    limit_range = schema.parse_limit_range(manifest)
    check_limit_range(limit_range)
    return limit_range


def _checked_quota(manifest: Manifest) -> ResourceQuota:
    quota = schema.parse_quota(manifest)
    check_quota(quota)
    return quota


@contextmanager
def _blaming(document: Document) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise document.error(error.field, error.cause) from None
