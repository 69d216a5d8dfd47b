"""Which of a node's devices its pods hold.

A pod holds the devices that its Binding named. Some pods have had no such Binding: they came with a node, were bound
by an earlier release, or only hold room. Those are fitted around the others. The result depends on nothing but the
set of pods, so it is the same in every process, and it never takes a device from a pod that was told of it.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice

from asched.objects.devices import DEVICES, WHOLE, resource_of
from asched.objects.pod import Pod
from asched.snapshot.row import Row


class Layout:
    """The devices of one resource on one node."""

    __slots__ = ("_resource", "_untold", "count", "holders", "idle", "loads", "requested", "unlisted")

    def __init__(self, resource: str, allocatable: Mapping[str, int], pods: Iterable[Pod]) -> None:
        self.count = allocatable.get(resource, 0)
        self.idle = self.count
        """How many devices nobody holds. It is negative where the node has fewer than are in use."""
        self.loads: dict[int, int] = {}
        """The sum of the shares on each device in use, but for those of `unlisted`."""
        self.holders: list[tuple[int, str, int]] = []
        """The same in detail: the device, the pod's key and its share."""
        self.unlisted: list[tuple[str, int]] = []
        """The pods that hold whole devices without having been told which, and how many. They count from the last."""
        self.requested = 0
        """The sum of the requests for whole devices."""
        self._resource = resource
        self._untold: list[tuple[int, str, int, Pod]] = []
        """The pods to be fitted around the others: the negated share, the key, the whole devices wanted, the pod."""
        for pod in pods:
            self._count(pod, allocatable)
        if self._untold:
            self._fit_in()

    def extend(self, pod: Pod, allocatable: Mapping[str, int]) -> bool:
        """Adds a pod. If it returns False, discard the layout: pods that are fitted around the others may move."""
        self._count(pod, allocatable)
        return not self._untold

    @property
    def withheld(self) -> int:
        """How many devices are in use beyond the requests for whole ones: as a rule, those that are shared."""
        return self.count - self.idle - self.requested

    @property
    def slivers(self) -> list[int]:
        """What is left of each shared device that could take more."""
        if self.idle < 0:
            return []
        return [WHOLE - load for device, load in self.loads.items() if load < WHOLE and device < self.count]

    @property
    def largest_share(self) -> int:
        return WHOLE if self.idle > 0 else max(self.slivers, default=0)

    def first_idle(self, number: int) -> list[int]:
        return list(islice(self._unloaded(), number)) if number <= self.idle else []

    def tightest(self, share: int) -> int | None:
        """The fullest device with room for the share."""
        if self.idle < 0:
            return None
        fits = [(-load, device) for device, load in self.loads.items() if load + share <= WHOLE and device < self.count]
        return min(fits)[1] if fits else next(self._unloaded()) if self.idle else None

    def all_holders(self) -> Iterator[tuple[int, str, int]]:
        """With the unlisted pods too, as far as there are devices for them."""
        yield from self.holders
        spare = (device for device in reversed(range(self.count)) if device not in self.loads)
        for key, number in self.unlisted:
            yield from ((device, key, WHOLE) for device in islice(spare, number))

    def _count(self, pod: Pod, allocatable: Mapping[str, int]) -> None:
        spec, resource = pod.shape.spec, self._resource
        share = 0
        if spec.fraction and resource_of(spec.fraction.resource, allocatable) == resource:
            share = spec.fraction.share
        wanted = spec.requests.get(resource, 0)
        self.requested += wanted
        is_told = False
        for each in pod.assigned:
            if each.request == resource and each.kind == DEVICES:
                # A pod that is sent again with another request keeps what it was told.
                self._take(int(each.item), pod.key, max(each.share, share) or WHOLE)
                wanted -= not each.share
                is_told = True
        if wanted > 0 or (share and not is_told):
            self._untold.append((0 if is_told else -share, pod.key, wanted, pod))

    def _unloaded(self) -> Iterator[int]:
        return (device for device in count() if device not in self.loads)

    def _take(self, device: int, key: str, share: int) -> None:
        self.idle -= device not in self.loads
        self.loads[device] = self.loads.get(device, 0) + share
        self.holders.append((device, key, share))

    def _fit_in(self) -> None:
        """First on the devices that the pods state, where those have room. Then the largest shares go first."""
        resource = self._resource
        shares = []
        for negated, key, wanted, pod in sorted(self._untold):
            share = -negated
            lacking = 1 if share else wanted
            for each in pod.shape.spec.stated_devices:
                if (
                    lacking
                    and each.request == resource
                    and self.loads.get(int(each.item), 0) + (share or WHOLE) <= WHOLE
                ):
                    self._take(int(each.item), key, share or WHOLE)
                    lacking -= 1
            if lacking and share:
                shares.append((key, share))
            elif lacking:
                self.unlisted.append((key, lacking))
                self.idle -= lacking
        for key, share in shares:
            if (device := self.tightest(share)) is None:
                self.idle -= 1
            else:
                self._take(device, key, share)


def layout_of(row: Row, resource: str) -> Layout:
    """Kept until the row changes other than by a new pod. Do not keep it past a change."""
    if row.layouts is None:
        row.layouts = {}
    layout: Layout | None = row.layouts.get(resource)
    if layout is None:
        layout = row.layouts[resource] = Layout(resource, row.allocatable, row.pods.values())
    return layout
