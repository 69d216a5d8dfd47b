"""The manifests of a cluster, by kind and by owner."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from asched.workloads.fields import Key, Manifest, key_of, label, mappings, namespace_of, text

_HASH_LABELS = {"Deployment": "pod-template-hash", "Rollout": "rollouts-pod-template-hash"}


class Inventory:
    """It never changes a manifest, so copies share them."""

    def __init__(self) -> None:
        self._kinds: defaultdict[str, dict[Key, Manifest]] = defaultdict(dict)

    def __contains__(self, key: Key) -> bool:
        return key in self._kinds[key[0]]

    def __iter__(self) -> Iterator[Manifest]:
        for manifests in list(self._kinds.values()):
            yield from manifests.values()

    def get(self, key: Key) -> Manifest | None:
        return self._kinds[key[0]].get(key)

    def of_kind(self, kind: str) -> Collection[Manifest]:
        return self._kinds[kind].values()

    def put(self, manifest: Manifest) -> None:
        key = key_of(manifest)
        self._kinds[key[0]][key] = manifest

    def remove(self, key: Key) -> None:
        self._kinds[key[0]].pop(key, None)

    def copy(self) -> "Inventory":
        other = Inventory()
        other._kinds.update({kind: dict(manifests) for kind, manifests in self._kinds.items()})
        return other


def by_owner(manifests: Iterable[Manifest]) -> dict[Key, list[Manifest]]:
    owned = defaultdict[Key, list[Manifest]](list)
    for manifest in manifests:
        for owner in owners_of(manifest):
            owned[owner].append(manifest)
    return dict(owned)


def owners_of(manifest: Manifest) -> Iterator[Key]:
    """A dump may leave out the ReplicaSet between a Deployment and its pods. It is named after both."""
    for reference in mappings(manifest, "metadata", "ownerReferences"):
        kind = text(reference, "kind")
        name = text(reference, "name")
        yield kind, namespace_of(manifest), name
        if kind == "ReplicaSet":
            for above, hash_label in _HASH_LABELS.items():
                if label(manifest, hash_label):
                    yield above, namespace_of(manifest), name.rpartition("-")[0]
