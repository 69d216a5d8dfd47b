"""What `asched recover` does to streams that disagree. Each step gives something up, and says what.

It takes no lease. A service that needs a step has stopped, and LOG's fence deals with one that has not.
"""

from collections.abc import AsyncIterator

import anyio
from msgspec import json
from msgspec.structs import replace

from asched.bus.checkpoints import Checkpoint, restore
from asched.bus.client.following import read_decision
from asched.bus.errors import NeedsRecoveryError
from asched.bus.follower import Follower, load, running
from asched.bus.jetstream.connection import retrying
from asched.bus.jetstream.errors import UnavailableError
from asched.bus.jetstream.reader import Reader
from asched.bus.jetstream.streams import Message, info, skip_to
from asched.bus.messages import VOLUMES_ANNOTATION, Binding
from asched.bus.outbox import outboxes
from asched.bus.store import Store
from asched.bus.writer import Writer
from asched.objects.devices import device_assignments
from asched.objects.pod import Assignment
from asched.state.records import BINDER, INTAKE, NODES, Adopt

_RECORDS_PER_ENTRY = 256


async def recover(store: Store, *, dry_run: bool, patience_s: float) -> AsyncIterator[str]:
    """Yields what it does, or with `dry_run` what it would do first."""
    await store.ensure()
    try:
        log = await load(store, keep_outputs=True)
    except NeedsRecoveryError as error:
        yield f"LOG starts anew from the newest whole checkpoint, or empty, and all after that is lost: {error.cause}."
        if dry_run:
            return
        await _start_log_anew(store)
        log = await load(store, keep_outputs=True)
    inboxes = {INTAKE: store.names.pod_inbox, NODES: store.names.node_inbox}
    for role, stream in inboxes.items():
        if lost := await _lost_input(store, stream, log.state.cursors[role]):
            yield f"Messages {lost[0]} to {lost[-1]} of {stream} are given up. Have producers send their state again."
            if dry_run:
                return
            await _skip_input(store, role, lost[-1])
    decisions, _ = outboxes(store, log)
    async with running(log):
        if divergence := await decisions.divergence():
            await _wait_for_input(store, log, inboxes, patience_s)
            divergence = await decisions.divergence()  # The input may have led to the same evictions again.
    if divergence is None:
        return
    adoptions = _adoptions(divergence.messages)
    renumber = divergence.renumber
    yield f"Decisions {renumber.agreed + 1} to {renumber.stored}, which LOG had lost, are taken over as published."
    for each in adoptions:
        known = (pod := log.state.pods.get(each.key)) and pod.uid == each.uid
        if not (known or each.cause or log.state.owner):
            yield f"Pod {each.key} is evicted from {each.node}, since LOG does not have it. Send it with a new uid."
    if not dry_run:
        writer = await Writer.open(store, BINDER, log.check)
        for start in range(0, len(adoptions), _RECORDS_PER_ENTRY):
            await writer.append(adoptions[start : start + _RECORDS_PER_ENTRY])
        await writer.append([renumber])  # Last, so that the binder stays stopped until all are in.


async def _start_log_anew(store: Store) -> None:
    """The checkpoint moves past LOG's end first. So if this is cut short, the services still refuse to start."""
    state = await retrying(restore, store)
    end = (await retrying(info, store.connection, store.names.log_stream)).last
    outdated = await retrying(store.checkpoints.names)
    state.position = max([end, *map(int, outdated)]) + 1
    state.stamp = 0
    await store.checkpoints.put(f"{state.position:020}", Checkpoint(state).chunks())
    for name in outdated:
        await store.checkpoints.delete(name)
    await skip_to(store.connection, store.names.log_stream, state.position)


async def _lost_input(store: Store, stream: str, cursor: int) -> range:
    """The messages after `cursor` that the inbox no longer has."""
    kept = await retrying(info, store.connection, stream)
    if kept.last <= cursor or not kept.messages:
        return range(cursor + 1, kept.last + 1)
    async with Reader(store.connection, stream, cursor, batch=1, lossy=True) as reader:
        return range(cursor + 1, (await reader.read())[0].sequence)


async def _skip_input(store: Store, role: str, through: int) -> None:
    writer = await Writer.open(store, role)
    if writer.last.cursor < through:  # Else a live writer had read and trimmed them.
        await writer.append((), cursor=through, skip=0, stamp=0)


async def _wait_for_input(store: Store, log: Follower, inboxes: dict[str, str], patience_s: float) -> None:
    """A pod that is still in its inbox must not count as lost."""
    ends = {role: (await retrying(info, store.connection, stream)).last for role, stream in inboxes.items()}
    with anyio.move_on_after(patience_s):
        while any(log.state.cursors[role] < end for role, end in ends.items()):
            await log.reach(log.state.position + 1)
        return
    raise UnavailableError("LOG does not cover the inboxes yet: start intake and nodes, and run this again")


def _adoptions(messages: list[Message]) -> list[Adopt]:
    """What each pod's node was last told."""
    last: dict[tuple[str, str], Adopt] = {}
    for decision in map(read_decision, messages):
        metadata = decision.metadata
        pod = f"{metadata.namespace}/{metadata.name}", metadata.uid
        if isinstance(decision, Binding):
            claims = json.decode(metadata.annotations.get(VOLUMES_ANNOTATION, "{}"), type=dict[str, str])
            volumes = tuple(Assignment(f"{metadata.namespace}/{claim}", volume) for claim, volume in claims.items())
            assigned = volumes + device_assignments(decision.devices)
            last[pod] = Adopt(*pod, decision.node, decision.sequence, assigned=assigned, rank=decision.rank)
        else:
            bound = last.get(pod) or Adopt(*pod, decision.node, 0)
            last[pod] = replace(bound, node=decision.node, cause=decision.cause)
    return list(last.values())
