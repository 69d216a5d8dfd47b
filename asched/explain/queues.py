"""What each queue uses and waits for, against what it may use."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from asched.objects.pod import Pod
from asched.objects.quantity import PODS
from asched.objects.queues import Amounts, Queue, format_thousandths
from asched.queue.accounts import Accounts
from asched.snapshot.snapshot import Snapshot
from asched.state.queue_tree import source_of
from asched.state.state import State

_WHOLE_FROM = 10**6
"""A share of so many thousandths is rounded to whole units, so that none has a fraction of a byte."""


class Balance(NamedTuple):
    """Of a queue with those below it, in thousandths. All three have the same resources."""

    used: Amounts
    share: Amounts
    pending: Amounts


class QueueUse(Struct):
    """Its amounts are quantities, by resource."""

    name: str
    used: dict[str, str]
    share: dict[str, str]
    quota: dict[str, str]
    limit: dict[str, str]


def balances(accounts: Accounts, queues: Iterable[Queue]) -> dict[str, Balance]:
    """Without the resources that no node has and that the queue does not name.

    A pod can ask for any name, and a fraction of any GPU counts against every kind.
    """
    shares, _ = accounts.shares()
    found = {}
    for queue in queues:
        used = accounts.used.of(queue.key)
        pending = Counter(accounts.pending.of(queue.key)) + Counter(accounts.blocked.of(queue.key))
        share = shares.get(queue.key, {})
        present = (resource for resource in (*used, *pending) if accounts.capacity[resource])
        resources = sorted({PODS, *present, *queue.quota, *queue.limit})
        found[queue.key] = Balance(
            {resource: used.get(resource, 0) for resource in resources},
            {resource: _rounded(share.get(resource, 0)) for resource in resources},
            {resource: pending.get(resource, 0) for resource in resources},
        )
    return found


def queues_of(pod: Pod, snapshot: Snapshot, state: State, accounts: Accounts | None = None) -> list[QueueUse]:
    """The pod's queue, and each above it. The shares are those with this pod in place of the state's."""
    if not state.catalog.queues or (tree := state.catalog.queue_tree).fault_of(source := source_of(pod.shape)):
        return []
    queues = [tree.queues[name] for name in tree.path_of(source) if not name.endswith("/")]
    accounts = accounts or Accounts(state)
    known = state.pods.get(pod.key)
    accounts.observe([(known, pod)])
    try:
        found = balances(accounts, queues)
    finally:
        accounts.observe([(pod, known)])
    uses = []
    for queue in queues:
        share = found[queue.key].share
        placed = snapshot.queue_use.placed.of(queue.key)  # Unlike the accounts, it has the pods that are assumed.
        used = {resource: placed.get(resource, 0) for resource in share}
        uses.append(QueueUse(queue.key, *map(quantities, (used, share, queue.quota, queue.limit))))
    return uses


def quantities(thousandths: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_thousandths(resource, amount) for resource, amount in thousandths.items()}


def _rounded(share: float) -> int:
    return 1000 * round(share / 1000) if share >= _WHOLE_FROM else round(share)
