"""The active queue's answers to queries for pods, nodes, queues, gangs, other objects and the status.

A listing is the matching objects of one moment, with that moment's sequences. Objects are immutable, so a listing costs
one pointer for each, and stays true whatever happens between its pages.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import anyio
from msgspec import Raw
from msgspec.structs import replace

from asched.bus import queries
from asched.bus.backpressure import Backpressure
from asched.bus.follower import Follower
from asched.bus.jetstream.connection import Msg
from asched.bus.messages import encode
from asched.bus.queries import Fate, FateQuery, List, ListMeta, ListQuery, NodeQuery, ObjectQuery, PodQuery, Request
from asched.bus.sharing import GangQuery
from asched.bus.signal import clock
from asched.bus.summary import Summary
from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_choice
from asched.objects.node import Node
from asched.objects.parse import KINDS, tenancy
from asched.objects.pod import Pod
from asched.objects.selectors import matches
from asched.queue.lender import Lender
from asched.state.catalog import Catalog
from asched.state.lifecycle import Change
from asched.state.records import Entry
from asched_services.queries.bookkeeper import Bookkeeper
from asched_services.queries.continuations import Continuations
from asched_services.queries.fate import fate_of
from asched_services.queries.journal import Journal
from asched_services.queries.node_index import NodeIndex
from asched_services.queries.selectors import parse_selector
from asched_services.queries.server import QueryServer, parse, turn
from asched_services.queries.sharing import gang_keys, gang_view, is_waiting, queue_views
from asched_services.queries.summary import Tally
from asched_services.queries.tenants import key_for, namespace_for, shown_to_tenant, with_tenants
from asched_services.queries.time_share import pause, slices
from asched_services.queries.views import node_view, object_view, phase_of, pod_view, queue_of, scheduled
from asched_services.runtime.service import Context

T = TypeVar("T", bound=Object)

_TIME_SHARE = 0.5
_CONTINUATION_OBJECTS = 4_000_000
_MOST_GONE = 1000  # More keys might not fit beside a page.
_RENDERED_AT_ONCE = 128  # More pods than most nodes hold.


class _Listing(NamedTuple):
    moment: ListMeta
    objects: Sequence[Any]
    view: Callable[[Any], object] | None = None
    """For all but pods and nodes."""
    images: bool = False


async def answer_queries(context: Context, log: Follower, lender: Lender, backpressure: Backpressure) -> None:
    await log.reach(await log.end())  # A successor must not know less than its predecessor has told.
    lister = _Lister(context, log, lender, backpressure)
    handlers = {
        queries.PODS: lister.pods,
        f"{queries.NODE}>": lister.pods_of_node,
        queries.NODES: lister.nodes,
        queries.OBJECTS: lister.objects,
        queries.QUEUES: lister.queues,
        queries.GANGS: lister.gangs,
        queries.FATE: lister.fate,
        queries.STATUS: lister.status,
    }
    log.observers.append(lister.observe)
    try:
        with lister.bookkeeper.following():
            await lister.server.run(with_tenants(handlers), lister.tidy)
    finally:
        log.observers.remove(lister.observe)


class _Lister:
    def __init__(self, context: Context, log: Follower, lender: Lender, backpressure: Backpressure) -> None:
        self.server = QueryServer(context, log, _TIME_SHARE)
        self.bookkeeper = Bookkeeper(log)
        self._fairness = lender.queue.fairness
        self._tally = Tally(log.state, lender)
        self._context = context
        self._state = log.state
        self._backpressure = backpressure
        self._continuations = Continuations[_Listing](_CONTINUATION_OBJECTS)
        self._node_index = NodeIndex(log.state)
        self._journal = Journal(log)
        self._watchers: dict[str, set[anyio.Event]] = {}
        # One scan and one long page are in progress at a time, however many are asked for.
        self._scanning = anyio.Lock()
        self._rendering = anyio.Lock()

    def observe(self, entry: Entry, changes: list[Change]) -> None:
        self._tally.observe(entry)
        self._node_index.observe(changes)
        self._journal.observe(changes)
        if self._watchers:
            for old, _new in changes:
                for event in self._watchers.get(old.key, ()) if old else ():
                    event.set()

    def tidy(self, now: float) -> None:
        self._continuations.tidy(now)
        self._node_index.tidy(now)
        self._journal.tidy(now)
        self.bookkeeper.tidy(now)

    async def fate(self, message: Msg) -> Fate:
        query = parse(message, FateQuery)
        if not query.pod:
            raise InvalidError("pod", "is required: namespace/name")
        tenant = self._context.names.tenant_of(message.subject)
        key = key_for(tenant, query.pod)
        await self.server.cover(query)
        return fate_of(self._state, key, query.uid, for_tenant=bool(tenant))

    async def status(self, message: Msg) -> Summary:
        await self.server.cover(parse(message, Request))
        async with turn(self._scanning):
            return await self._tally.summarise(self._context.name, accepting=not self._backpressure.closed)

    async def nodes(self, message: Msg) -> List[Raw]:
        query = parse(message, NodeQuery)
        if query.continue_:
            return await self._continue(message.subject, query)
        selector = parse_selector(query.labels)
        nodes = self._state.nodes
        await self.server.cover(query)

        def wanted(node: Node) -> bool:
            return query.name in ("", node.key) and matches(selector, node.labels)

        listing = await self._list(query, Node, nodes, query.name, wanted)
        return await self._page(message.subject, listing._replace(images=query.images), query.limit)

    async def objects(self, message: Msg) -> List[Raw]:
        query = parse(message, ObjectQuery)
        if query.continue_:
            return await self._continue(message.subject, query)
        if query.name or query.labels:
            raise InvalidError("name" if query.name else "labels", "cannot filter this listing")
        kind = check_choice(query.kind, tuple(KINDS), "kind")
        if tenant := self._context.names.tenant_of(message.subject):
            tenancy.check_kind(KINDS[kind])
        await self.server.cover(query)
        held: dict[str, Any] = self._state.pods if kind == "Pod" else self._state.catalog.of_kind(kind)
        listing = await self._list(
            query, KINDS[kind].record, held, "", lambda each: not tenant or each.namespace == tenant
        )
        return await self._page(message.subject, listing._replace(view=object_view), query.limit)

    async def queues(self, message: Msg) -> List[Raw]:
        query = parse(message, ListQuery)
        if query.continue_:
            return await self._continue(message.subject, query)
        _refuse_labels_and_watching(query)
        await self.server.cover(query)
        if query.position_only:
            return List(self._moment(), [])
        tenant = self._context.names.tenant_of(message.subject)
        async with turn(self._scanning):
            await pause()
            accounts = self._fairness.accounts or await self.bookkeeper.accounts()
            views = queue_views(accounts, self._state.catalog.queue_tree, query.name, tenant)
            listing = _Listing(self._moment(), views, lambda view: view)
        return await self._page(message.subject, listing, query.limit)

    async def gangs(self, message: Msg) -> List[Raw]:
        query = parse(message, GangQuery)
        if query.continue_:
            return await self._continue(message.subject, query)
        _refuse_labels_and_watching(query)
        namespace = namespace_for(self._context.names.tenant_of(message.subject), query.namespace)
        await self.server.cover(query)
        catalog = self._state.catalog

        def wanted(key: str) -> bool:
            within, _, name = key.partition("/")
            is_named = namespace in ("", within) and query.name in ("", name)
            return is_named and (not query.waiting or is_waiting(catalog.gangs.by_key.get(key)))

        async with turn(self._scanning):
            moment = self._moment()
            keys: list[str] = []
            async for some in slices([] if query.position_only else gang_keys(catalog)):
                keys += filter(wanted, some)
        listing = _Listing(moment, keys, lambda key: gang_view(key, catalog))
        return await self._page(message.subject, listing, query.limit)

    async def pods(self, message: Msg) -> List[Raw]:
        query = parse(message, PodQuery)
        namespace = namespace_for(self._context.names.tenant_of(message.subject), query.namespace)
        return await self._pods(message.subject, replace(query, namespace=namespace))

    async def pods_of_node(self, message: Msg) -> List[Raw]:
        query = parse(message, PodQuery)
        node = message.subject.removeprefix(self._context.names.query + queries.NODE)
        if query.node not in ("", node):
            raise InvalidError("node", f"{quote(query.node)} is not the node in the subject")
        return await self._pods(message.subject, replace(query, node=node))

    async def _pods(self, subject: str, query: PodQuery) -> List[Raw]:
        if query.continue_:
            return await self._continue(subject, query)
        if query.until:
            if not query.name:
                raise InvalidError("until", "needs a name")
            query = replace(query, namespace=query.namespace or "default")
        key = f"{query.namespace}/{query.name}" if query.namespace and query.name else ""
        wanted = _pod_filter(query, self._state.catalog)
        deadline = clock() + query.wait_seconds
        await self.server.cover(query)
        if query.until:
            with anyio.CancelScope(deadline=deadline):
                await self._watch(key, lambda pod: not wanted(pod) or _has_reached(pod, query.until))
        if query.node and not key and not query.position_only and query.changed_since is None:
            await self._node_index.prepare()
            pods = self._node_index.of(query.node)
            if _is_unfiltered(query) and 0 < len(pods) <= min(query.limit, _RENDERED_AT_ONCE):
                items = self._node_index.as_json(query.node)
                if len(items) <= self.server.room_bytes:
                    return List(self._moment(), [Raw(items)])
            listing = _Listing(self._moment(), [pod for pod in pods if wanted(pod)])
        else:
            listing = await self._list(query, Pod, self._state.pods, key, wanted)
        return await self._page(subject, listing, query.limit, start=query.offset)

    async def _watch(self, key: str, is_done: Callable[[Pod], bool]) -> None:
        while (pod := self._state.pods.get(key)) and not is_done(pod):
            watchers = self._watchers.setdefault(key, set())
            watchers.add(event := anyio.Event())
            try:
                await event.wait()
            finally:
                watchers.remove(event)
                if not watchers:
                    del self._watchers[key]

    def _moment(self, *, watched: bool = False) -> ListMeta:
        state = self._state
        return ListMeta(state.outputs.decided, state.outputs.noticed, position=state.position if watched else 0)

    async def _list(
        self, query: ListQuery, kind: type, objects: dict[str, T], key: str, wanted: Callable[[T], bool]
    ) -> _Listing:
        watched = query.changed_since is not None
        if query.position_only:
            return _Listing(self._moment(), [])
        if query.changed_since is not None:
            keys = await self._journal.changed(query.changed_since, kind, wanted, query.wait_seconds)
            changed = {each: objects[each] for each in keys or () if each in objects and wanted(objects[each])}
            if keys is not None and len(keys) - len(changed) <= _MOST_GONE:
                gone = [each for each in keys if each not in changed]
                return _Listing(replace(self._moment(watched=True), gone=gone), list(changed.values()))
        if key:
            found = [objects[key]] if key in objects and wanted(objects[key]) else []
            return _Listing(self._moment(watched=watched), found)
        async with turn(self._scanning):
            moment = self._moment(watched=watched)
            found = []
            async for some in slices(list(objects.values())):
                found += filter(wanted, some)
        return _Listing(moment, found)

    async def _continue(self, subject: str, query: ListQuery) -> List[Raw]:
        name, listing, start = self._continuations.find(subject, query.continue_, clock())
        return await self._page(subject, listing, query.limit, name, start)

    async def _page(self, subject: str, listing: _Listing, limit: int, name: str = "", start: int = 0) -> List[Raw]:
        moment, objects = listing.moment, listing.objects
        tenant = self._context.names.tenant_of(subject)
        indices = range(start, min(start + limit, len(objects)))
        if len(indices) < _RENDERED_AT_ONCE:
            items = await self._render(listing, indices, tenant)
        else:
            async with turn(self._rendering):
                items = await self._render(listing, indices, tenant)
        if (end := start + len(items)) < len(objects):
            name = name or self._continuations.put(subject, listing, len(objects), clock())
            moment = replace(moment, continue_=f"{name}.{end}", remaining_item_count=len(objects) - end)
        return List(moment, items)

    async def _render(self, listing: _Listing, indices: range, tenant: str) -> list[Raw]:
        """The views of as many of the objects as fit one reply."""
        items: list[Raw] = []
        room = self.server.room_bytes
        for index in indices:
            each = listing.objects[index]
            if listing.view:
                item = encode(listing.view(each))
            elif isinstance(each, Pod):
                item = encode(pod_view(shown_to_tenant(each) if tenant else each, self._state.catalog))
            else:
                assert isinstance(each, Node)
                await self._node_index.prepare()
                pods = self._node_index.of(each.key)
                item = encode(node_view(each, pods, self._state.catalog.mix, images=listing.images))
            if (room := room - len(item) - 1) < 0 and items:
                break
            items.append(Raw(item))
            if len(items) % _RENDERED_AT_ONCE == 0:
                await pause()
        return items


def _refuse_labels_and_watching(query: ListQuery) -> None:
    if query.labels:
        raise InvalidError("labels", "cannot filter this listing")
    if query.changed_since is not None:
        raise InvalidError("changedSince", "this listing cannot be watched")


def _has_reached(pod: Pod, stage: str | None) -> bool:
    return pod.finished or (stage == "Decided" and bool(pod.node or pod.failure))


def _is_unfiltered(query: PodQuery) -> bool:
    filters = (query.namespace, query.name, query.uid, query.labels, query.phase, query.reason, query.search)
    return query.pending is None and not (query.offset or query.queue or query.gang or any(filters))


def _pod_filter(query: PodQuery, catalog: Catalog) -> Callable[[Pod], bool]:
    selector = parse_selector(query.labels)
    namespace, name, uid, node = query.namespace, query.name, query.uid, query.node
    phase, pending = query.phase, query.pending

    def is_in_queue(pod: Pod) -> bool:
        own = queue_of(pod, catalog)
        return query.queue in catalog.queue_tree.paths.get(own, (own,))

    def wanted(pod: Pod) -> bool:
        return (
            (not node or pod.node == node)
            and (not namespace or pod.shape.namespace == namespace)
            and (not name or pod.name == name)
            and (not uid or pod.uid == uid)
            and (pending is None or pod.pending == pending)
            and (not phase or phase_of(pod) == phase)
            and (not query.reason or scheduled(pod).reason == query.reason)
            and (not query.search or query.search in pod.key)
            and (not query.gang or bool(pod.gang and pod.gang.gang.partition("/")[2] == query.gang))
            and (not query.queue or is_in_queue(pod))
            and (not selector or matches(selector, pod.shape.labels))
        )

    return wanted
