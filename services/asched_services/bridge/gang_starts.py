"""Sends a gang's bindings through one `GangStart` for as long as the cluster has the gang below its minimum."""

from collections.abc import Callable

from anyio.abc import TaskGroup

from asched.bus.client import Binding, PodView
from asched.objects.gangs import Member
from asched.objects.parse.gangs import read_rank
from asched_services.bridge.api import Api
from asched_services.bridge.binding import Bindings
from asched_services.bridge.events import Recorder
from asched_services.bridge.gang_start import GangStart
from asched_services.bridge.gangs import Gangs
from asched_services.bridge.mirror import Mirror
from asched_services.bridge.rollback import Rollback
from asched_services.bridge.stripping import Seen, SeenPod
from asched_services.runtime import metrics


def first_commit(views: list[PodView], minimum: int) -> set[str]:
    """The uids of the members that started a gang, if asched still has them all as it bound them then.

    They have the first ranks and consecutive sequences. A replacement's binding follows an eviction, so leaves a gap.
    """
    bound = ((view, read_rank(view.metadata.annotations)) for view in views if view.sequence and not view.evicted)
    first = [view for view, stated in bound if stated and stated.rank < minimum]
    sequences = [view.sequence for view in first]
    is_whole = first and len(first) == minimum == max(sequences) - min(sequences) + 1
    return {view.metadata.uid for view in first} if is_whole else set()


class GangStarts:
    def __init__(
        self,
        api: Api,
        mirror: Mirror,
        gangs: Gangs,
        bindings: Bindings,
        recorder: Recorder,
        tasks: TaskGroup,
        bind: Callable[[SeenPod, Binding | PodView], None],
    ) -> None:
        """`bind` gets the bindings that a start leaves over."""
        self._api = api
        self._mirror = mirror
        self._gangs = gangs
        self._bindings = bindings
        self._recorder = recorder
        self._tasks = tasks
        self._bind = bind
        self._running: dict[str, GangStart] = {}
        metrics.BACKLOG.labels("gang").set_function(lambda: sum(len(each.placed) for each in [*self._running.values()]))
        mirror.pod_observers.append(self._observe)

    def take(self, pod: SeenPod, binding: Binding | PodView) -> bool:
        """False if the pod can be bound by itself."""
        if not (pod.gang and (pod.gang.gang in self._running or self._gangs.lacks(pod.gang) > 1)):
            return False
        self._start(pod.gang).add(pod, binding)
        return True

    def withdraw(self, pod: SeenPod) -> None:
        if pod.gang and (start := self._running.get(pod.gang.gang)):
            start.withdraw(pod.uid)

    def resume(self, views: list[PodView]) -> None:
        """Takes over the first starts that an earlier bridge left halfway. `views` has asched's ranked pods."""
        by_gang: dict[str, list[PodView]] = {}
        for view in views:
            if stated := read_rank(view.metadata.annotations):
                by_gang.setdefault(f"{view.metadata.namespace}/{stated.name}", []).append(view)
        for key, gang in self._gangs.by_key.items():
            pods = gang.pods.values()
            member = next(pod.gang for pod in pods if pod.gang)
            group = self._gangs.group(member)
            first = first_commit(by_gang.get(key, []), group.minimum if group else 0)
            if any(pod.marks and not pod.deleting for pod in pods):
                self._start(member).resume(uid for uid, pod in gang.pods.items() if pod.is_ranked)
            elif gang.counted <= first and any(pod.pending and pod.uid in first for pod in pods):
                self._start(member).resume(first)

    def _start(self, member: Member) -> GangStart:
        if (start := self._running.get(member.gang)) is None:
            rollback = Rollback(self._api, self._recorder, list(self._gangs.of(member).pods.values()))
            start = self._running[member.gang] = GangStart(member, self._gangs, self._bindings, rollback)
            self._tasks.start_soon(self._run, member.gang, start)
        return start

    async def _run(self, key: str, start: GangStart) -> None:
        await start.run()
        del self._running[key]
        for placed in start.placed.values():
            if pod := self._mirror.pod(placed.pod.key, placed.pod.uid):
                self._bind(pod, placed.binding)

    def _observe(self, old: Seen | None, new: Seen | None) -> None:
        if isinstance(old, SeenPod) and old.gang and (start := self._running.get(old.gang.gang)):
            same = new if isinstance(new, SeenPod) and new.uid == old.uid else None
            start.observe(old, same, relisted=self._mirror.is_replacing)
