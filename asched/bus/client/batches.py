"""Cuts manifests into messages: each for one inbox, in the order given."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from asched.bus.client.pruning import pruned
from asched.objects import limits
from asched.objects.nesting import seems_deeper

Manifest = Mapping[str, Any]

_BATCH_BYTES = 256 << 10
_FRAMING_BYTES = 128  # The message's id, and the List around the items.
_LIST_DEPTH = 2


class Batch(NamedTuple):
    for_nodes: bool
    items: list[bytes]

    @property
    def data(self) -> bytes:
        return self.items[0] if len(self.items) == 1 else listed(self.items)


def listed(items: Iterable[bytes]) -> bytes:
    """The List of items that are JSON already."""
    return b'{"kind":"List","items":[%b]}' % b",".join(items)


def flattened(manifests: Manifest | Iterable[Manifest]) -> Iterator[Manifest]:
    """Manifests and watch events, taken out of any lists."""
    for each in [manifests] if isinstance(manifests, Mapping) else manifests:
        if not isinstance(each, Mapping):
            raise ValueError(f"a manifest must be a dict, not {type(each).__name__}")
        kind = each.get("kind")
        items = each.get("items", False)
        if isinstance(kind, str) and kind.endswith("List") and isinstance(items, list | tuple | None):
            yield from (_with_kind(item, kind.removesuffix("List")) for item in flattened(items or ()))
        else:
            yield each


def object_of(item: Manifest) -> Manifest:
    inner = item.get("object")
    return inner if isinstance(inner, Mapping) else item


def deletion(item: Manifest) -> Manifest:
    """The watch event that deletes it. Of the manifest, only what names the object leaves this process."""
    manifest = object_of(item)
    metadata = manifest.get("metadata")
    if isinstance(metadata, Mapping):
        metadata = {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
    head = {key: manifest[key] for key in ("apiVersion", "kind") if key in manifest}
    return {"type": "DELETED", "object": head | {"metadata": metadata}}


def batches(items: Iterable[Manifest], max_payload: int) -> list[Batch]:
    """Of `flattened` items, each pruned to what asched reads.

    Raises ValueError, before anything is sent, for an item that no message can hold.
    """
    limit = min(max_payload, limits.MESSAGE_BYTES) - _FRAMING_BYTES
    result: list[Batch] = []
    room = 0
    for index, item in enumerate(items):
        try:
            data = pruned(item)
        except ValueError as error:
            raise ValueError(f"{_name(index, item)}: {error}") from None
        if len(data) > limit:
            raise ValueError(f"{_name(index, item)}: it has {len(data):,} bytes; the limit is {limit:,}")
        for_nodes = object_of(item).get("kind") == "Node"
        alone = seems_deeper(data, limits.NESTING - _LIST_DEPTH)  # Too much nesting refuses a whole message.
        fits = len(data) < room and for_nodes == result[-1].for_nodes and len(result[-1].items) < limits.LIST_ITEMS
        if alone or not fits:
            result.append(Batch(for_nodes, []))
            room = 0 if alone else min(limit, _BATCH_BYTES)
        result[-1].items.append(data)
        room -= len(data) + 1
    return result


def _with_kind(item: Manifest, kind: str) -> Manifest:
    """The items of a PodList need not say that they are pods."""
    inner = object_of(item)
    if not kind or inner.get("kind"):
        return item
    return {**item, "kind": kind} if inner is item else {**item, "object": {**inner, "kind": kind}}


def _name(index: int, item: Manifest) -> str:
    metadata = object_of(item).get("metadata")
    name = metadata.get("name") if isinstance(metadata, Mapping) else None
    return f"item {index} ({name[:253]!a})" if isinstance(name, str) else f"item {index}"
