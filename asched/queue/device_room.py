"""The room on a node's devices for each group in the line. Shares on different devices do not add up."""

from collections.abc import Sequence

import numpy as np

from asched.objects.pod import Pod
from asched.plugins.devices import DeviceRoom
from asched.snapshot.columns import Column, Indexes, Mask
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


def free_on(row: Row, resource: str, snapshot: Snapshot) -> float:
    """For any name in a plugin's `least_room`."""
    room = DeviceRoom.named(resource)
    return room.one(row, snapshot) if room else row.free.get(resource, 0)


def device_room(
    room: DeviceRoom, row: Row, victims: Sequence[Pod], evicted: Indexes | None, holders: Sequence[tuple[Pod, Mask]]
) -> Column | float:
    """By slot. Each group may evict the first so many `victims`, and each holder comes with the groups it keeps out."""

    def beside(pods: Sequence[Pod]) -> Column | float:
        free: Column | float = room.beside(pods, row)
        for holder, kept_out in holders:
            free = np.where(kept_out, np.minimum(free, room.beside([*pods, holder], row)), free)
        return free

    free = beside(list(row.pods.values()))
    if evicted is not None:
        for number in np.bincount(evicted).nonzero()[0].tolist():
            free = np.where(evicted == number, beside(victims[number:]), free)
    return free
