"""What some pods add up to, in each queue and in those above it."""

from collections import defaultdict
from collections.abc import Mapping
from types import MappingProxyType

from asched.objects.pod import Shape
from asched.objects.queues import Amounts, usage
from asched.state.catalog import Catalog
from asched.state.queue_tree import QueueTree, Source, source_of

_NOTHING: Mapping[str, int] = MappingProxyType({})
_REMEMBERED_SPECS = 4096
_usages: dict[bytes, Amounts] = {}


def usage_of(shape: Shape) -> Amounts:
    """Do not write to it."""
    if (amounts := _usages.get(shape.spec_key)) is None:
        if len(_usages) >= _REMEMBERED_SPECS:
            _usages.clear()
        amounts = _usages[shape.spec_key] = usage(shape.spec)
    return amounts


class Ledger:
    """Pods are filed by namespace and label, so a change of the queues costs no pass over the pods."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tree: QueueTree | None = None
        self._by_source: dict[Source, list[Amounts]] = {}
        """Each source's own amounts, and then those of the queues on its path."""
        self._totals = defaultdict[str, Amounts](dict)

    def add(self, shape: Shape, count: int) -> None:
        if (accounts := self._by_source.get(source := source_of(shape))) is None:
            accounts = self._by_source[source] = self._accounts({}, source)
        amounts = usage_of(shape)
        for account in accounts:
            for resource, amount in amounts.items():
                if total := account.get(resource, 0) + count * amount:
                    account[resource] = total
                else:
                    del account[resource]
        if not accounts[0]:
            del self._by_source[source]

    def of(self, queue: str) -> Mapping[str, int]:
        if self._tree is not self._catalog.queue_tree:
            self._refile()
        return self._totals.get(queue, _NOTHING)

    def _accounts(self, own: Amounts, source: Source) -> list[Amounts]:
        return [own, *(self._totals[name] for name in (self._tree.path_of(source) if self._tree else ()))]

    def _refile(self) -> None:
        self._tree = self._catalog.queue_tree
        self._totals.clear()
        for source, (own, *_) in self._by_source.items():
            accounts = self._by_source[source] = self._accounts(own, source)
            for account in accounts[1:]:
                for resource, amount in own.items():
                    account[resource] = account.get(resource, 0) + amount
