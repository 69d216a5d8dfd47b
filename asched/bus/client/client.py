"""The typed client of running services."""

import zlib
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from asched.bus import queries
from asched.bus.client import following, history, requests, watching
from asched.bus.client.batches import Batch, Manifest, batches, deletion, flattened, listed
from asched.bus.client.copies import node_decisions
from asched.bus.client.following import Start
from asched.bus.client.pruning import pruned
from asched.bus.client.refusals import Refusals
from asched.bus.client.requests import Pods
from asched.bus.client.results import Eviction, Outcome, Receipt, Rejection
from asched.bus.client.session import Session, to_json
from asched.bus.client.watching import Change
from asched.bus.client.workloads import Workloads
from asched.bus.errors import ExpiredError, NotFoundError
from asched.bus.jetstream.access import DEFAULT_URL, Access
from asched.bus.jetstream.connection import connect
from asched.bus.jetstream.errors import RefusedError, UnavailableError
from asched.bus.jetstream.lease import Leases
from asched.bus.messages import DISOWN_HEADER, Binding, Event
from asched.bus.names import DEFAULT_PREFIX, OPTIONAL_SINGLETONS, SINGLETONS, Names
from asched.bus.queries import (
    ExplainQuery,
    Explanation,
    Fate,
    FateQuery,
    List,
    ListQuery,
    NodeQuery,
    NodeView,
    PodQuery,
    PodView,
    Stored,
)
from asched.bus.sharing import GangQuery, GangView, QueueView
from asched.bus.signal import clock
from asched.bus.summary import Summary
from asched.objects.names import check_choice, check_name, check_namespace

T = TypeVar("T")

_POLL_S = 2
_LEAST_S = 0.5  # For the last query, once a call's time is up.
_FRESH_STARTS = 3
_CONFIRMED_AT_ONCE = 8
_UNNAMED = "(unnamed)"  # No pod has it, so the query only waits for the rejection.


class Client:
    """Use it as `async with Client(url) as client`. Any number of tasks may share one, and it reconnects by itself.

    A call keeps trying for `timeout` seconds while NATS or the services are away. Besides ValueError for a bad
    argument, it raises a BusError:

    - UnavailableError: no answer in time. What was sent may have been stored, and sending it again is safe.
    - FullError: an inbox stayed full or closed all that time.
    - RefusedError: the login, TLS or permissions are wrong, or the client is closed.
    - ExpiredError: what follows a position is no longer kept.
    - NotFoundError: there is no such pod.
    """

    def __init__(
        self,
        url: str | Access = DEFAULT_URL,
        *,
        prefix: str = DEFAULT_PREFIX,
        tenant: str = "",
        timeout: float = 30,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        credentials: str | Path | None = None,
        tls_ca: str | Path | None = None,
        tls_cert: str | Path | None = None,
        tls_key: str | Path | None = None,
        inbox_prefix: str = "_INBOX",
    ) -> None:
        """`url` lists servers, with commas. An `Access` in its place stands for the login arguments too.

        With `tenant`, a namespace, it uses only the subjects that are confined to that namespace.
        """
        login = (user, password, token, credentials, tls_ca, tls_cert, tls_key, inbox_prefix)
        self._access = url if isinstance(url, Access) else Access(url, *login)
        self._names = Names(prefix)
        self.tenant = tenant and check_namespace(tenant, "tenant")
        self._timeout_s = timeout
        self._stack = AsyncExitStack()
        self._open: Session | None = None

    async def __aenter__(self) -> Self:
        connecting = connect(self._access, name="asched-client", patience_s=self._timeout_s)
        connection = await self._stack.enter_async_context(connecting)
        self._open = Session(connection, self._names, self._timeout_s, self.tenant)
        self._refusals = Refusals(self._open)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = None
        await self._stack.aclose()

    @property
    def _session(self) -> Session:
        if self._open is None:
            raise RefusedError("the client is not open: use it in `async with`")
        return self._open

    @property
    def workloads(self) -> Workloads:
        """The calls about managed Jobs, Deployments and DaemonSets, and their output."""
        return Workloads(self._session)

    @property
    def reconnects(self) -> int:
        """How often it has connected again, perhaps to a server with other settings."""
        return self._session.connection.reconnects

    def check_connection(self) -> None:
        """Raises UnavailableError while NATS is away, and RefusedError if it refuses this client. It sends nothing."""
        self._session.connection.client()

    # Producers

    async def apply(
        self,
        manifests: Manifest | Iterable[Manifest],
        *,
        confirm: bool = False,
        progress: Callable[[int], None] | None = None,
    ) -> Receipt:
        """Store manifests, watch events or Lists of any kind, in order. It returns once all are acknowledged.

        With `confirm` it also waits until they have taken effect, and the receipt has those that were rejected.
        `progress` is told how many items are stored so far. After an error, those stay stored.
        """
        session = self._session
        messages = batches(flattened(manifests), session.max_payload)
        if not confirm:
            return (await self._store(messages, progress))[0]
        async with self._refusals.expecting():
            receipt, sent = await self._store(messages, progress)
            # Step by step, so that the timeout bounds a standstill and not the whole of a large input.
            steps = [Stored(nodes=at) if subject == self._names.nodes else Stored(at) for subject, at in sent]
            with _once_stored("the input"):
                for step in [*steps[_CONFIRMED_AT_ONCE::_CONFIRMED_AT_ONCE], _stored(receipt)]:
                    await session.ask(queries.PODS, PodQuery(step, position_only=True), List[PodView])
            return replace(receipt, rejections=await self._refusals.of(sent))

    async def delete(
        self,
        manifests: Manifest | Iterable[Manifest],
        *,
        confirm: bool = False,
        progress: Callable[[int], None] | None = None,
    ) -> Receipt:
        """Like `apply`, but each object goes. It needs only `kind` and `metadata`; with a uid, only that one goes."""
        return await self.apply(map(deletion, flattened(manifests)), confirm=confirm, progress=progress)

    async def patch(
        self, manifests: Manifest | Iterable[Manifest], *, overwrite: bool = True, confirm: bool = False
    ) -> Receipt:
        """Change only what each manifest names: the labels of a pod or node, and a node's taints and cordon.

        A label whose value is None goes, and so does a taint that has `"$patch": "delete"`.
        """
        patches = ({"type": "PATCH", "overwrite": overwrite, "object": each} for each in flattened(manifests))
        return await self.apply(patches, confirm=confirm)

    async def cancel(self, pods: Pods, *, confirm: bool = False) -> Receipt:
        """Ask pods to stop. Each holds its room until its node reports the end. One that holds none goes at once."""
        return await self.apply(requests.cancels(pods), confirm=confirm)

    async def evict(self, pods: Pods, *, confirm: bool = False) -> Receipt:
        """Ask placed pods to stop, as far as their disruption budgets allow. `fate` says why one was not evicted."""
        return await self.apply(requests.evictions(pods), confirm=confirm)

    async def submit(self, pod: Manifest, *, timeout: float | None = None) -> Outcome:
        """Apply a pod and wait for the first attempt to place it.

        A pending pod stays queued. Its reason is `Queued` if no worker had tried it when the time was up.
        """
        session = self._session
        if not isinstance(pod, Mapping) or pod.get("kind") != "Pod":
            raise ValueError("submit takes one manifest of kind Pod")
        deadline = clock() + (self._timeout_s if timeout is None else timeout)
        [batch] = batches([pod], session.max_payload)
        (namespace, name, uid) = _identity(pod)
        async with self._refusals.expecting(_left(deadline)):
            sequence = await session.store(session.inbox(), batch.data, _left(deadline))
            query = PodQuery(
                Stored(sequence), namespace=session.tenant or namespace, name=name or _UNNAMED, uid=uid, until="Decided"
            )
            with _once_stored("the pod"):
                found = await self._watch(query, deadline, lambda each: each.scheduled.reason != queries.QUEUED)
            if rejection := (await self._refusals.of({(session.inbox(), sequence): 0})).get(0):
                return Outcome("rejected", field=rejection.field, error=rejection.error)
        return Outcome.of(found)

    async def wait(self, pod: str | PodView, *, timeout: float | None = None, after: Receipt | None = None) -> PodView:
        """Wait until a pod, given as `namespace/name` or by `Outcome.pod`, has succeeded or failed.

        Raises NotFoundError if it is gone, and TimeoutError after `timeout`. With none, it outwaits any outage.
        """
        key, uid = (pod, "") if isinstance(pod, str) else (pod.key, pod.metadata.uid)
        namespace, _, name = key.rpartition("/")
        query = PodQuery(after=_stored(after), namespace=namespace, name=name, uid=uid, until="Finished")
        deadline = inf if timeout is None else clock() + timeout
        if (found := await self._watch(query, deadline, lambda each: each.finished)) is None:
            raise NotFoundError(f"pod {key!a} not found")
        if not found.finished:
            raise TimeoutError(f"pod {found.key} is still {found.status.phase} after {timeout:g} s")
        return found

    async def disown(self) -> str:
        """End the claim on this prefix, so that it takes anyone's input again. Returns the owner, or "" for none."""
        if owner := (await self.status()).owner:
            headers = {DISOWN_HEADER: owner}
            nodes = await self._session.store(self._names.nodes, listed([]), headers=headers)
            pods = await self._session.store(self._names.pods, listed([]), headers=headers)
            await self.status(after=Receipt(pods, nodes))
        return owner

    # Queries. With `after`, the answer includes the input of that receipt.

    async def pods(
        self,
        *,
        namespace: str = "",
        name: str = "",
        node: str = "",
        labels: str = "",
        phase: queries.Phase | None = None,
        pending: bool | None = None,
        reason: str = "",
        search: str = "",
        queue: str = "",
        gang: str = "",
        offset: int = 0,
        limit: int | None = None,
        after: Receipt | None = None,
    ) -> List[PodView]:
        """The pods that pass every filter, as `items`, and the `sequence` after which to follow decisions.

        `labels` is a selector as kubectl takes it. With `node`, it asks on that node's own subject.
        `reason` is why a pod waits, and `search` a part of `namespace/name`. `offset` and `limit` give only a
        stretch of the list, and `metadata.remaining_item_count` then says how many pods follow it.
        `queue` includes the queues below it.
        """
        query = PodQuery(_stored(after), namespace=namespace, name=name, labels=labels, phase=phase, pending=pending)
        if self.tenant:
            query, node = replace(query, node=node), ""
        query = replace(query, reason=reason, search=search, queue=queue, gang=gang)
        query = replace(query, offset=offset, limit=limit or query.limit)
        return await self._list(_pods_topic(node), query, List[PodView], limit or inf)

    async def nodes(
        self, *, name: str = "", labels: str = "", images: bool = False, after: Receipt | None = None
    ) -> List[NodeView]:
        """The nodes that pass every filter, as `items`, each with what its pods request and, if asked, its images."""
        query = NodeQuery(_stored(after), name=name, labels=labels, images=images)
        return await self._list(queries.NODES, query, List[NodeView])

    async def queues(self, *, name: str = "", after: Receipt | None = None) -> List[QueueView]:
        """Each queue with its use, its share and what it has pending. The queue `default` always exists."""
        return await self._list(queries.QUEUES, ListQuery(_stored(after), name=name), List[QueueView])

    async def gangs(
        self,
        *,
        namespace: str = "",
        name: str = "",
        waiting: bool = False,
        limit: int | None = None,
        after: Receipt | None = None,
    ) -> List[GangView]:
        """The gangs that pass every filter, the oldest first, each with the counts of its members."""
        query = GangQuery(_stored(after), namespace=namespace, name=name, waiting=waiting)
        query = replace(query, limit=limit or query.limit)
        return await self._list(queries.GANGS, query, List[GangView], limit or inf)

    async def fate(self, pod: str, *, uid: str = "", after: Receipt | None = None) -> Fate:
        """What happened to `namespace/name`, also if it is gone, or if the last message about it was rejected."""
        return await self._session.ask(queries.FATE, FateQuery(_stored(after), pod=pod, uid=uid), Fate)

    async def recent_events(self, *, namespace: str = "", most: int = 20_000) -> list[Event]:
        """The events that are kept. If they are more than `most`, only those among the cluster's last `most`."""
        subject = self._events_of(namespace)
        return await history.recent_events(self._session, subject, await self._count_events(), most)

    async def objects(self, kind: str, *, after: Receipt | None = None) -> List[queries.ObjectView]:
        """The name and uid of every object of one kind."""
        query = queries.ObjectQuery(_stored(after), kind=kind)
        return await self._list(queries.OBJECTS, query, List[queries.ObjectView])

    async def status(self, *, after: Receipt | None = None) -> Summary:
        """Queue sizes, workers, positions, counts of pods and nodes, and the pending pods grouped by cause."""
        return await self._session.ask(queries.STATUS, queries.Request(_stored(after)), Summary)

    async def leaders(self) -> dict[str, str | None]:
        """Which process is the active intake, nodes, queue and binder. It needs no service, only NATS.

        The controller and the bridge are listed only while one is active.
        """
        self._session.forbid_to_tenants("ask about the services")
        leases = Leases(self._session.connection, self._names.lease_bucket)
        services = (*SINGLETONS, *OPTIONAL_SINGLETONS)
        holders = await self._session.patiently(lambda: leases.holders(services), "asched's leases were not found")
        return {**dict.fromkeys(SINGLETONS), **holders}

    async def explain(self, pod: str | Manifest, *, after: Receipt | None = None) -> dict[str, Any]:
        """Why a pod waits, where it would go or why it went there: for `namespace/name`, or for a manifest."""
        query = ExplainQuery(
            _stored(after), pod=pod if isinstance(pod, str) else msgspec.json.decode(pruned(pod, "Pod"))
        )
        reply = await self._session.ask(queries.EXPLAIN, query, Explanation[dict[str, Any]])
        if reply.report is not None:
            return reply.report
        packed = reply.part
        while reply.continue_:
            topic = f"{queries.EXPLAIN}.{reply.worker}"
            query = ExplainQuery(continue_=reply.continue_)
            reply = await self._session.ask(topic, query, Explanation[dict[str, Any]])
            packed += reply.part
        return msgspec.json.decode(zlib.decompress(packed), type=dict[str, Any])

    # Following. `after` is a sequence, "now", or None for all that is kept. These go on through any outage.

    def decisions(self, *, node: str = "", after: Start = None) -> AsyncGenerator[Binding | Eviction, None]:
        """Bindings and evictions in commit order, each once. Raises ExpiredError rather than skip any."""
        self._session.forbid_to_tenants("follow the decisions of nodes")
        topic = _pods_topic(node)

        async def made() -> int:
            return (await self._session.ask(topic, PodQuery(position_only=True), List[PodView])).sequence

        if node:
            return node_decisions(self._session, node, after, made)
        return following.outputs(self._session, self._names.decision_stream, "", after, following.read_decision, made)

    def bindings(self, *, node: str = "", after: Start = None) -> AsyncGenerator[Binding, None]:
        """`decisions`, without the evictions."""
        return _only(Binding, self.decisions(node=node, after=after))

    def evictions(self, *, node: str = "", after: Start = None) -> AsyncGenerator[Eviction, None]:
        """`decisions`, without the bindings."""
        return _only(Eviction, self.decisions(node=node, after=after))

    def events(self, *, namespace: str = "", after: Start = None) -> AsyncGenerator[Event, None]:
        """The steps in pods' lives, each once. They have a count of their own: a list's `metadata.event_sequence`."""
        subject = self._events_of(namespace)
        stream = self._names.event_stream
        return following.outputs(self._session, stream, subject, after, following.read_event, self._count_events)

    def rejections(self, *, after: Start = None) -> AsyncGenerator[Rejection, None]:
        """Every producer's and node's refused input, or a tenant's own. Here `after` is a rejection's `position`."""
        return following.rejections(self._session, after)

    # Watching lists. These go on through any outage too. Changes in quick succession may come as one.

    def watch_pods(
        self,
        *,
        namespace: str = "",
        name: str = "",
        node: str = "",
        labels: str = "",
        pending: bool | None = None,
        queue: str = "",
        after: Receipt | None = None,
    ) -> AsyncGenerator[list[Change[PodView]], None]:
        """First the pods that pass every filter, all as `ADDED`, and then each batch of changes to that list."""
        query = PodQuery(_stored(after), namespace=namespace, name=name, node=node, labels=labels, pending=pending)
        query = replace(query, queue=queue)
        topic = _pods_topic("" if self.tenant else node)
        return watching.changes(lambda each: self._list(topic, each, List[PodView]), query)

    def watch_nodes(self, *, name: str = "", labels: str = "") -> AsyncGenerator[list[Change[NodeView]], None]:
        """The same for nodes. A pod that comes or goes is no change to its node."""
        query = NodeQuery(name=name, labels=labels)
        return watching.changes(lambda each: self._list(queries.NODES, each, List[NodeView]), query)

    # A node's side

    async def report_node(self, node: Manifest) -> Receipt:
        """Report the `status` in a Node manifest. It creates the node, with its labels, only if there is none."""
        return await self._report(_identity(node)[1], "STATUS", {**node, "kind": "Node"})

    async def report_pod(
        self, pod: Binding | PodView, phase: queries.Phase, *, reason: str = "", message: str = ""
    ) -> Receipt:
        """Report a pod's phase as its node. It counts only while that binding lasts."""
        status = {"phase": check_choice(phase, get_args(queries.Phase), "phase"), "reason": reason, "message": message}
        return await self._report(pod.node, "STATUS", requests.report(pod, status))

    async def release(self, pod: Binding | PodView, message: str = "") -> Receipt:
        """Hand a pod back as its node, to be scheduled again after a backoff. A second time does nothing."""
        if not pod.sequence:
            raise ValueError("only a pod that asched bound can be released")
        return await self._report(pod.node, "RELEASED", requests.report(pod, {"message": message}))

    async def spare(self, pod: Eviction | PodView) -> Receipt:
        """Say, as its node, that a preempted pod goes on running, because its room is no longer needed."""
        return await self._report(pod.node, "SPARED", requests.report(pod, {}))

    async def heartbeat(self, node: str) -> None:
        """Say that a node is alive. While NATS is away it does nothing: no node is lost to an outage."""
        with suppress(UnavailableError):
            await self._session.connection.publish(self._names.heartbeats + check_name(node, "node"), b"")
            await self._session.connection.flush()

    async def _count_events(self) -> int:
        page = await self._session.ask(queries.PODS, PodQuery(position_only=True), List[PodView])
        return page.metadata.event_sequence

    def _events_of(self, namespace: str) -> str:
        if namespace not in ("", self.tenant):
            self._session.forbid_to_tenants(f"read the events of {namespace!a}")
        namespace = namespace or self.tenant
        return namespace and self._names.events + check_namespace(namespace, "namespace")

    async def _store(
        self, messages: list[Batch], progress: Callable[[int], None] | None
    ) -> tuple[Receipt, dict[tuple[str, int], int]]:
        """One at a time: a message that is sent again must not land behind a later one."""
        last: dict[str, int] = {}
        sent = {}
        count = 0
        for batch in messages:
            subject = self._session.inbox(for_nodes=batch.for_nodes)
            last[subject] = sequence = await self._session.store(subject, batch.data)
            sent[subject, sequence] = count
            count += len(batch.items)
            if progress:
                progress(count)
        return Receipt(pods=last.get(self._session.inbox(), 0), nodes=last.get(self._names.nodes, 0)), sent

    async def _report(self, node: str, kind: str, manifest: Manifest) -> Receipt:
        subject = self._names.reports + check_name(node, "node")
        report = {"type": kind, "object": manifest}
        data = pruned(report) if manifest["kind"] == "Node" else to_json(report)
        return Receipt(nodes=await self._session.store(subject, data))

    async def _list(self, topic: str, query: ListQuery, reply: type[List[T]], most: float = inf) -> List[T]:
        for _ in range(_FRESH_STARTS):
            with suppress(ExpiredError):  # Another queue took over, or the listing had to make room.
                page = await self._session.ask(topic, query, reply)
                items = page.items
                while (token := page.metadata.continue_) and len(items) < most:
                    limit = int(min(query.limit, most - len(items)))
                    page = await self._session.ask(topic, ListQuery(limit=limit, continue_=token), reply)
                    items += page.items
                return replace(page, items=items)
        raise UnavailableError(f"the listing expired {_FRESH_STARTS} times before its last page")

    async def _watch(self, query: PodQuery, deadline: float, is_done: Callable[[PodView], bool]) -> PodView | None:
        """The pod once it is done or the time is up, or None if there is none."""
        while True:
            query = replace(query, wait_seconds=min(max(deadline - clock(), 0), _POLL_S))
            page = await self._session.ask(queries.PODS, query, List[PodView], _left(deadline) + _LEAST_S)
            pod = next(iter(page.items), None)
            if pod is None or is_done(pod) or clock() >= deadline:
                return pod
            query = replace(query, uid=pod.metadata.uid)  # One that replaces it is another pod.


@contextmanager
def _once_stored(what: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError as error:
        raise UnavailableError(f"{what} is stored, but there was {error}") from None


def _left(deadline: float) -> float:
    return max(deadline - clock(), _LEAST_S)


def _stored(receipt: Receipt | None) -> Stored:
    return Stored(receipt.pods, receipt.nodes) if receipt else Stored()


def _pods_topic(node: str) -> str:
    return queries.NODE + check_name(node, "node") if node else queries.PODS


def _identity(manifest: Manifest) -> list[str]:
    """Namespace, name and uid, as far as they are text: the manifest is not validated yet."""
    metadata = manifest.get("metadata")
    values = (metadata.get(key) if isinstance(metadata, Mapping) else None for key in ("namespace", "name", "uid"))
    return [value if isinstance(value, str) else "" for value in values]


async def _only(kind: type[T], decisions: AsyncGenerator[Binding | Eviction, None]) -> AsyncGenerator[T, None]:
    async with aclosing(decisions):
        async for decision in decisions:
            if isinstance(decision, kind):
                yield decision
