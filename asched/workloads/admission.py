"""What the API server and the volume controllers make of a new pod or claim."""

from collections.abc import Iterable, Sequence

from asched.workloads.fields import Manifest, key_of, merged, name_of, text
from asched.workloads.inventory import Inventory
from asched.workloads.limit_ranges import LimitRanges, RefusedError
from asched.workloads.quotas import Quotas
from asched.workloads.templates import digest
from asched.workloads.volumes import VolumeController, ephemeral_claims

_MAX_PREFIX_CHARS = 58
_SUFFIX_CHARS = 5


def with_generated_name(manifest: Manifest, seed: object) -> Manifest:
    """For a manifest with `generateName` and no name. Equal seeds give equal names."""
    prefix = text(manifest, "metadata", "generateName")[:_MAX_PREFIX_CHARS]
    return merged(manifest, {"metadata": {"name": prefix + digest([prefix, seed])[:_SUFFIX_CHARS]}})


def needs_name(manifest: Manifest) -> bool:
    return not name_of(manifest) and bool(text(manifest, "metadata", "generateName"))


class Admission:
    """Its methods raise RefusedError. Priority and runtime classes are left to the fold, which stores them."""

    def __init__(self, inventory: Inventory, limit_ranges: LimitRanges, quotas: Quotas) -> None:
        self.inventory = inventory
        self.quotas = quotas
        self.volumes = VolumeController(inventory)
        self._limit_ranges = limit_ranges

    def copy(self) -> "Admission":
        return Admission(self.inventory.copy(), self._limit_ranges, self.quotas.copy())

    def pod(self, pod: Manifest) -> Manifest:
        pod = self._limit_ranges.admit_pod(pod)
        self.quotas.charge(pod)
        return pod

    def claim(self, claim: Manifest) -> Manifest:
        self._limit_ranges.check_claim(claim)
        claim = self.volumes.with_default_class(claim)
        self.quotas.charge(claim)
        return claim

    def create(self, pod: Manifest, claims: Iterable[Manifest] = ()) -> list[Manifest]:
        """Adds a pod to the inventory, with its ephemeral volumes' claims and those of `claims` that are not there.

        Returns all that is new or has changed, the pod last.
        """
        pod = self.pod(pod)
        wanted = [*claims, *(claim for _, claim in ephemeral_claims(pod))]
        try:
            admitted = [self.claim(each) for each in wanted if key_of(each) not in self.inventory]
        except RefusedError:
            self.quotas.refund(pod)
            raise
        changed = []
        for claim in admitted:
            self.inventory.put(claim)
            changed += self.volumes.sync(claim) or [claim]
        self.inventory.put(pod)
        return [*changed, pod]

    def delete(self, pods: Sequence[Manifest]) -> list[Manifest]:
        """Their volumes are detached, and their ephemeral ones go with them. Returns the watch events for those."""
        for pod in pods:
            self.inventory.remove(key_of(pod))
            self.quotas.refund(pod)
        events = [{"type": "DELETED", "object": each} for each in self.volumes.detach(pods)]
        claims = [claim for pod in pods for _, claim in ephemeral_claims(pod)]
        for claim in claims:
            self.quotas.refund(self.inventory.get(key_of(claim)) or claim)
        return events + [event for claim in claims for event in self.volumes.release(key_of(claim))]
