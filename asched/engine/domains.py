"""The sets of topology domains on which a gang is tried, the best first. A domain is one value of a node label."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from asched.engine.filtering import refusals, suitable
from asched.engine.forecast import needs_of
from asched.engine.plan import Filters
from asched.objects.gangs import Topology
from asched.objects.selectors import Requirement
from asched.plugins.devices import DeviceSlots, HasDevices
from asched.snapshot.columns import Column, Mask
from asched.snapshot.snapshot import Snapshot

_MOST_TRIED = 128


def slots(filters: Sequence[Filters], rows: Mask, snapshot: Snapshot, *, emptied: bool) -> Column:
    """How many pods each of these rows has room for at most, if all are as small as the smallest of these."""
    room = snapshot.allocatable if emptied else snapshot.free
    needs = [needs_of(each) for each in filters]
    counts = np.where(rows, float(2**20), 0)
    for resource in needs[0]:
        if least := min(each.get(resource, 0) for each in needs):
            np.minimum(counts, np.floor(np.maximum(room(resource), 0) / float(least)), out=counts)
    devices = [{check.room: check.amount for check in each.checks if isinstance(check, HasDevices)} for each in filters]
    for kind in devices[0]:
        if least := min(each.get(kind, 0) for each in devices):
            np.minimum(counts, snapshot.cached(DeviceSlots(kind, least, emptied)), out=counts)
    return counts


def _by_domain(counts: Column, label: str, snapshot: Snapshot) -> Counter[str]:
    topology = snapshot.topology(label)
    sums = np.bincount(topology.of_row, counts, len(topology.numbers) + 1).tolist()
    return Counter({value: int(sums[number]) for value, number in sorted(topology.numbers.items()) if sums[number]})


def free_slots(filters: Sequence[Filters], label: str, snapshot: Snapshot) -> Counter[str]:
    feasible = np.logical_or.reduce([refusals(each, snapshot)[1] for each in filters])
    return _by_domain(slots(filters, feasible, snapshot, emptied=False), label, snapshot)


def whole_slots(filters: Sequence[Filters], label: str, snapshot: Snapshot) -> Counter[str]:
    """If no pod ran there."""
    rows = np.logical_or.reduce([suitable(each, snapshot) for each in filters])
    return _by_domain(slots(filters, rows, snapshot, emptied=True), label, snapshot)


def tightest_node(filters: Filters, snapshot: Snapshot) -> str:
    """Of those that take the pod, the one with the least room for it, if any."""
    order = snapshot.descending()
    if filters.unplaceable or not (indexes := order.compress(refusals(filters, snapshot)[1].take(order))).size:
        return ""
    rooms = [snapshot.free(resource).take(indexes) / float(amount) for resource, amount in needs_of(filters).items()]
    return snapshot.row_at(int(indexes[np.min(rooms, axis=0).argmin() if rooms else 0])).name


def tightest_first(
    topology: Topology, free: Counter[str], used: Sequence[str], need: int, members: int
) -> Iterator[Requirement | None]:
    """For `need` of so many members, beside those in the domains `used`. None stands for any node."""

    def among(*values: str) -> Requirement:
        return Requirement(topology.key, "In", tuple(sorted(values)))

    if not used:
        enough = sorted(
            (value for value in free if free[value] >= need), key=lambda value: (free[value] < members, free[value])
        )
        yield from map(among, dict.fromkeys(enough[:_MOST_TRIED] + enough[-_MOST_TRIED // 4 :]))
    if topology.required:
        if not (used or enough) and free:  # The roomiest shows how many would fit.
            yield among(free.most_common(1)[0][0])
        elif used or not free:
            yield None
        return
    chosen = list(used)
    others = [value for value, _ in free.most_common() if value not in used]
    lacking = need - sum(free[value] for value in used)
    while lacking > 0 and others:  # The largest, until the tightest of the others takes the rest.
        chosen.append(next((value for value in reversed(others) if free[value] >= lacking), others[0]))
        others.remove(chosen[-1])
        lacking -= free[chosen[-1]]
    while lacking <= 0:  # Rules other than room may call for more.
        yield among(*chosen)
        if not others:
            break
        more = max(len(chosen) // 4, 1)
        chosen, others = chosen + others[:more], others[more:]
    yield None
