"""Pods and nodes as a user's plugin sees them: read-only, and with only what it declared.

Amounts are floats in plain units: cores, bytes and counts.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import isfinite, nan
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from asched.framework.rules import Rule
from asched.objects.pod import Shape
from asched.objects.quantity import CPU, parse_milli
from asched.plugin.reads import Reads, undeclared
from asched.snapshot import columns
from asched.snapshot.row import ESTIMATED, Row
from asched.snapshot.snapshot import Snapshot

T = TypeVar("T")
_NO_ROWS = np.zeros(0, np.intp)


def quantity(value: object, default: float = nan) -> float:
    """A number, or text such as "500m" or "2Gi", as a float. Anything else, None too, gives `default`."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            return parse_milli(value.removeprefix("-")) / (-1000 if value.startswith("-") else 1000)
        if isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value):
            return float(value)
    return default


def _plain(resource: str, amount: int) -> float:
    return amount / 1000 if resource == CPU else float(amount)


def _amounts(amounts: Iterable[tuple[str, int]]) -> Mapping[str, float]:
    return MappingProxyType({resource: _plain(resource, amount) for resource, amount in amounts})


class _Declared(Mapping[str, T]):
    """Other plugins may have declared more, and this one must not come to depend on that."""

    def __init__(self, items: Iterable[tuple[str, Any]], reads: Reads, part: str, decode: Callable[[Any], T]) -> None:
        self._part = part
        self._declared = getattr(reads, part)
        self._decode = decode
        self._items = {key: value for key, value in items if key in self._declared and value is not None}

    def __getitem__(self, key: str) -> T:
        if key not in self._declared:
            raise undeclared(self._part, key)
        return self._decode(self._items[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(dict(self))


class Pod:
    """It has no name: pods are equal, and share their answers, if all that the plugin declared is."""

    __slots__ = ("_reads", "_shape")

    def __init__(self, shape: Shape, reads: Reads) -> None:
        self._shape = shape
        self._reads = reads

    def _if_declared(self, field: str) -> Shape:
        if field not in self._reads.pod_fields:
            raise undeclared("pod_fields", field)
        return self._shape

    @property
    def namespace(self) -> str:
        return self._if_declared("namespace").namespace

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._if_declared("labels").labels)

    @property
    def priority(self) -> int:
        return self._if_declared("priority").priority

    @property
    def requests(self) -> Mapping[str, float]:
        """Init containers, sidecars and overhead included."""
        return _amounts(self._if_declared("requests").spec.requests.items())

    @property
    def images(self) -> Sequence[str]:
        """Of its app containers."""
        return self._if_declared("images").spec.images

    @property
    def annotations(self) -> Mapping[str, str]:
        return _Declared(self._shape.spec.annotations, self._reads, "pod_annotations", str)

    def _declared_values(self) -> tuple[object, ...]:
        values = (getattr(self, field) for field in ("annotations", *self._reads.pod_fields))
        return tuple([tuple(value.items()) if isinstance(value, Mapping) else value for value in values])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pod) and (
            self._shape is other._shape or self._declared_values() == other._declared_values()
        )

    def __hash__(self) -> int:
        return hash(self._declared_values())


class Node:
    """Do not keep it past the call."""

    __slots__ = ("_reads", "_row")

    def __init__(self, row: Row, reads: Reads) -> None:
        self._row = row
        self._reads = reads

    @property
    def name(self) -> str:
        return self._row.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._row.labels)

    @property
    def allocatable(self) -> Mapping[str, float]:
        return _amounts(each for each in self._row.allocatable.items() if each[0] not in ESTIMATED.values())

    @property
    def images(self) -> Mapping[str, int]:
        """The size in bytes under each name that the node reported."""
        return MappingProxyType(self._row.images)

    @property
    def annotations(self) -> Mapping[str, str]:
        return _Declared(self._row.annotations, self._reads, "node_annotations", str)

    @property
    def status(self) -> Mapping[str, Any]:
        """As the node sent it, less any nulls."""
        return _Declared(self._row.status_fields, self._reads, "node_status", json.decode)

    @property
    def pods(self) -> Sequence[Pod]:
        """In order of namespace and name."""
        _check_pods_declared(self._reads)
        pods = self._row.pods
        return [Pod(pods[key].shape, self._reads) for key in sorted(pods)]

    @property
    def requested(self) -> Mapping[str, float]:
        """By its pods together. `pods` is their number."""
        _check_pods_declared(self._reads)
        row = self._row
        held = ((resource, row.allocatable.get(resource, 0) - free) for resource, free in sorted(row.free.items()))
        return _amounts(
            (resource, amount) for resource, amount in held if amount and resource not in ESTIMATED.values()
        )


def _check_pods_declared(reads: Reads) -> None:
    if not reads.node_pods:
        raise undeclared("node_pods")


# The arrays are rules too, so that the snapshot caches them and works out only the rows that changed.


class _Allocatable(Rule, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.NODE
    resource: str

    def one(self, row: Row, snapshot: object) -> float:
        return _plain(self.resource, row.allocatable.get(self.resource, 0))


class _Requested(_Allocatable, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.PODS

    def one(self, row: Row, snapshot: object) -> float:
        return _plain(self.resource, row.allocatable.get(self.resource, 0) - row.free.get(self.resource, 0))


class _Status(Rule, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.NODE
    field: str
    path: tuple[str, ...]

    def one(self, row: Row, snapshot: object) -> float:
        value = json.decode(dict(row.status_fields).get(self.field, b"null"))
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        return quantity(value)


class _Label(Rule, frozen=True):
    reads: ClassVar[columns.Reads] = columns.Reads.NODE
    dtype: ClassVar[type[np.generic]] = np.object_
    key: str

    def one(self, row: Row, snapshot: object) -> str | None:
        return row.labels.get(self.key)


class _Annotation(_Label, frozen=True):
    def one(self, row: Row, snapshot: object) -> str | None:
        return dict(row.annotations).get(self.key)


class Nodes:
    """Some of the nodes, often one or all. Each method gives a new array with a cell for each."""

    __slots__ = ("_indexes", "_of", "_reads")

    def __init__(self, of: Row | Snapshot, reads: Reads, indexes: NDArray[np.intp] = _NO_ROWS) -> None:
        self._of = of
        self._reads = reads
        self._indexes = indexes

    def __len__(self) -> int:
        return 1 if isinstance(self._of, Row) else len(self._indexes)

    def __iter__(self) -> Iterator[Node]:
        rows = [self._of] if isinstance(self._of, Row) else map(self._of.row_at, self._indexes.tolist())
        return (Node(row, self._reads) for row in rows)

    def _column(self, rule: _Allocatable | _Status | _Label) -> NDArray[Any]:
        if isinstance(self._of, Row):
            return np.array([rule.one(self._of, None)], rule.dtype)
        return self._of.cached(rule)[self._indexes]

    def allocatable(self, resource: str) -> NDArray[np.float64]:
        return self._column(_Allocatable(resource))

    def requested(self, resource: str) -> NDArray[np.float64]:
        _check_pods_declared(self._reads)
        return self._column(_Requested(resource))

    def status(self, field: str, *path: str) -> NDArray[np.float64]:
        """The quantity at a place such as `("usage", "cpu")`, and NaN where there is none."""
        if field not in self._reads.node_status:
            raise undeclared("node_status", field)
        return self._column(_Status(field, path))

    def label(self, key: str) -> NDArray[np.object_]:
        """Strings, and None where it is absent."""
        return self._column(_Label(key))

    def annotation(self, key: str) -> NDArray[np.object_]:
        """Strings, and None where it is absent."""
        if key not in self._reads.node_annotations:
            raise undeclared("node_annotations", key)
        return self._column(_Annotation(key))
