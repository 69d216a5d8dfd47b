"""What a replay's pods waited, and how full the cluster was over time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from asched.objects.devices import GPUS
from asched.objects.node import Node
from asched.objects.pod import Pod
from asched.objects.quantity import CPU
from asched.objects.queues import Amounts, in_thousandths, usage_on
from asched.simulation.simulator import Simulator
from asched.state.ledger import usage_of
from asched.state.lifecycle import Change
from asched.state.queue_tree import queue_name, source_of

_PERIODS = 12
_K = TypeVar("_K", str, tuple[bool, int])


class Waits(Struct, rename="camel"):
    """In seconds. The members that a gang starts together are one job, which waits from the arrival of the last."""

    jobs: int
    mean: float
    median: float
    longest: float


class Period(Struct, rename="camel"):
    start: float
    utilisation: dict[str, float]
    """Requests over allocatable, as a mean over the period."""
    pods_pending: float


class Summary(Struct, rename="camel"):
    seconds: float
    """From the first arrival to the last change."""
    waits: Waits | None
    waits_by_size: dict[str, Waits]
    waits_by_queue: dict[str, Waits]
    periods: list[Period]


class _Start(NamedTuple):
    pod: Pod
    waited_s: float
    queue: str


class _Level:
    """A number that changes in steps."""

    def __init__(self) -> None:
        self._steps = Counter[float]()

    def add(self, time: float, change: int) -> None:
        self._steps[time] += change

    def areas(self, bounds: Sequence[float]) -> list[float]:
        """Its integral between each bound and the next."""
        times, changes = (np.fromiter(each, float) for each in (self._steps, self._steps.values()))
        totals = [float((np.maximum(bound - times, 0) * changes).sum()) for bound in bounds]
        return [max(area, 0) for area in np.diff(totals).tolist()]


class History:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._arrived: dict[str, float] = {}
        self._taken: dict[str, Amounts] = {}
        self._jobs = defaultdict[tuple[str, float], list[_Start]](list)
        self._used = defaultdict[str, _Level](_Level)
        self._capacity = defaultdict[str, _Level](_Level)
        self._pending = _Level()
        self._last_change = 0.0

    def observe(self, changes: list[Change]) -> None:
        now = self._simulator.now
        for old, new in changes:
            if isinstance(old, Pod) and isinstance(new, Pod) and old.pending and new.pending:
                continue
            self._last_change = now
            for each, sign in ((old, -1), (new, 1)):
                if isinstance(each, Node):
                    for resource, amount in each.status.allocatable.items():
                        self._capacity[resource].add(now, sign * in_thousandths(resource, amount))
                elif isinstance(each, Pod) and each.placed:
                    for resource, amount in self._taken_by(each, is_new=sign > 0).items():
                        self._used[resource].add(now, sign * amount)
                elif isinstance(each, Pod) and each.pending:
                    self._pending.add(now, sign)
                    self._note_wait(each, new, now)

    def summary(self) -> Summary:
        jobs = list(self._jobs.values())
        by_size = _grouped(jobs, _size)
        return Summary(
            self._last_change,
            _waits(jobs) if jobs else None,
            {_size_name(*size): waits for size, waits in by_size.items()},
            _grouped(jobs, lambda job: job[0].queue),
            self._periods(),
        )

    def _taken_by(self, pod: Pod, *, is_new: bool) -> Amounts:
        """A pod gives back what it took, even if its node has changed or gone."""
        if not is_new:
            return self._taken.pop(pod.key)
        node = self._simulator.state.nodes.get(pod.node)
        taken = self._taken[pod.key] = usage_on(pod.shape.spec, node.status.allocatable if node else {})
        return taken

    def _note_wait(self, pending: Pod, new: object, now: float) -> None:
        if pending is new:
            self._arrived[pending.key] = now
            return
        arrived = self._arrived.pop(pending.key)
        if isinstance(new, Pod) and new.binding:
            queue = queue_name(self._simulator.state.catalog.queue_tree.path_of(source_of(new.shape)))
            self._jobs[new.unit, now].append(_Start(new, now - arrived, queue))

    def _periods(self) -> list[Period]:
        if not (length := self._last_change / _PERIODS):
            return []
        bounds = [length * number for number in range(_PERIODS + 1)]
        resources = sorted(self._used.keys() & self._capacity.keys())
        areas = {name: (self._used[name].areas(bounds), self._capacity[name].areas(bounds)) for name in resources}
        return [
            Period(
                bounds[number],
                {
                    name: round(used[number] / whole[number], 4)
                    for name, (used, whole) in areas.items()
                    if whole[number]
                },
                round(pending / length, 2),
            )
            for number, pending in enumerate(self._pending.areas(bounds))
        ]


def _size(job: Sequence[_Start]) -> tuple[bool, int]:
    """Whether it has GPUs, and those or else its CPUs, rounded up to a power of two."""
    amounts = [usage_of(start.pod.shape) for start in job]
    gpus = sum(max(each.get(name, 0) for name in GPUS) for each in amounts)
    thousandths = gpus or sum(each.get(CPU, 0) for each in amounts)
    return bool(gpus), 1 << (max(thousandths - 1, 0) // 1000).bit_length()


def _size_name(has_gpus: bool, most: int) -> str:
    unit = "GPU" if has_gpus else "CPU"
    return f"up to {most:,} {unit}{'s' * (most > 1)}"


def _grouped(jobs: Iterable[list[_Start]], key: Callable[[list[_Start]], _K]) -> dict[_K, Waits]:
    groups: dict[_K, list[list[_Start]]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return {name: _waits(groups[name]) for name in sorted(groups)}


def _waits(jobs: Iterable[Sequence[_Start]]) -> Waits:
    waits = [min(start.waited_s for start in job) for job in jobs]
    return Waits(len(waits), *(round(each, 3) for each in (fmean(waits), median(waits), max(waits))))
