"""Following a node through the binder's copies, with a binder that loses and repeats what a test tells it to."""

import asyncio
import json
import random
from contextlib import aclosing, asynccontextmanager

import anyio
import pytest

from asched import Client
from asched.bus.client import Binding, ExpiredError, copies
from asched.bus.copies import Copier
from asched.bus.jetstream.access import Access
from asched.bus.jetstream.connection import connect, retrying
from asched.bus.jetstream.streams import purge
from asched.bus.names import Names
from asched.bus.store import Storage, Store
from tests.support.jetstream import PATIENCE_S, api, until

pytestmark = [pytest.mark.server, pytest.mark.anyio]

STREAM = "ASCHED_DECISIONS"


class Binder:
    """It is the copier's connection too, so that it can lose copies."""

    def __init__(self, connection):
        self.connection = connection
        self.subscribe = connection.subscribe
        self.decided = []
        self.loses = lambda: False
        self.answers = 0
        self.copier = self._subscription = None
        self._turn = asyncio.Lock()
        self._answering = set()

    async def publish(self, subject, data, headers=None):
        self.answers += bool(headers and not data)
        if not (data and self.loses()):
            await self.connection.publish(subject, data, headers=headers)

    async def take_over(self):
        await self.stop()
        self.copier = Copier(self, Names())
        self._subscription = await self.copier.listen(lambda: self._answering.add(asyncio.create_task(self._answer())))

    async def stop(self):
        if self._subscription:
            await self._subscription.aclose()

    async def _answer(self):
        async with self._turn:
            await self.copier.answer(len(self.decided))

    async def decide(self, *nodes, kind="Binding", name="p", store=True):
        async with self._turn:
            first = len(self.decided) + 1
            for sequence, node in enumerate(nodes, first):
                metadata = {"namespace": "default", "name": name, "annotations": {"asched.io/sequence": str(sequence)}}
                data = json.dumps({"kind": kind, "metadata": metadata, "target": {"name": node}}).encode()
                self.decided.append((f"asched.{kind.lower()}s.{node}", data))
            await self.copier.copy(first, self.decided[first - 1 :])
            if store:
                await self.connection.store_many(self.decided[first - 1 :])

    async def repeat(self, count):
        async with self._turn:
            await self.copier.copy(len(self.decided) - count + 1, self.decided[-count:])

    async def consumers(self):
        return (await api(self.connection, f"STREAM.INFO.{STREAM}"))["state"]["consumer_count"]

    async def age_out(self, through):
        await purge(self.connection, STREAM, subject="asched.>", before=through + 1)


@pytest.fixture
async def binder(nats_server):
    async with connect(Access(nats_server.url), name="test") as connection:
        await Store(connection, Names(), Storage(64 << 20)).ensure()
        binder = Binder(connection)
        await binder.take_over()
        binder.url = nats_server.url
        yield binder


@pytest.fixture
def quick_questions(monkeypatch):
    monkeypatch.setattr(copies, "_ASK_INTERVAL_S", 0.05)


@pytest.fixture
def few_questions(monkeypatch):
    monkeypatch.setattr(copies, "_ASK_INTERVAL_S", 3600)


class Agent:
    def __init__(self, decisions):
        self.read = []
        self.task = asyncio.create_task(self._follow(decisions))

    async def _follow(self, decisions):
        async with aclosing(decisions):
            async for decision in decisions:
                self.read.append(decision)

    async def sequences(self, count):
        await until(lambda: len(self.read) >= count or (self.task.done() and self.task.result()))
        return [each.sequence for each in self.read]


@asynccontextmanager
async def following(binder, after=None):
    async with Client(binder.url, timeout=PATIENCE_S) as client:
        answers = binder.answers
        agent = Agent(client.decisions(node="a.b", after=after))
        try:
            await until(lambda: binder.answers > answers)
            yield agent
        finally:
            agent.task.cancel()
            await asyncio.wait([agent.task])


@pytest.mark.parametrize(("after", "expected"), [(None, [2, 4, 6]), (0, [2, 4, 6]), (3, [4, 6]), ("now", [4, 6])])
async def test_an_agent_that_has_caught_up_needs_no_consumer(binder, after, expected):
    await binder.decide("b", "a.b", "b")
    async with following(binder, after) as agent:
        await binder.decide("a.b", "b", store=False)
        await binder.decide("a.b", kind="Eviction", store=False)
        assert await agent.sequences(len(expected)) == expected
        assert [(type(each).__name__, each.node) for each in agent.read[-2:]] == [
            ("Binding", "a.b"),
            ("Eviction", "a.b"),
        ]

        async def has_no_consumer():
            return not await binder.consumers()

        await until(has_no_consumer)


async def test_only_the_nodes_that_ask_get_copies_and_a_bad_name_is_ignored(binder):
    sent = []
    await binder.connection.subscribe("asched.copies.to.>", lambda message: sent.append(message.subject))
    for name in ("*", "A_B", "x" * 3000):
        await binder.connection.publish(f"asched.copies.ask.{name}", b"")
    await binder.connection.request("asched.copies.ask.b", b"", timeout_s=PATIENCE_S)
    await binder.decide("a", "b", "c")
    assert sent == ["asched.copies.to.b"] * 2


@pytest.mark.parametrize("binder_stops", [False, True])
async def test_a_last_decision_whose_copy_was_lost_is_read_from_the_stream(binder, quick_questions, binder_stops):
    async with following(binder) as agent:
        await binder.decide("a.b")
        await agent.sequences(1)
        if binder_stops:
            await binder.stop()
        binder.loses = lambda: True
        await binder.decide("a.b")
        assert await agent.sequences(2) == [1, 2]


async def test_a_new_binder_reaches_an_agent_that_has_not_asked_it(binder, few_questions):
    async with following(binder) as agent:
        await binder.decide("a.b", "b")
        await agent.sequences(1)
        await binder.take_over()
        await binder.decide("a.b", "a.b")
        assert await agent.sequences(3) == [1, 3, 4]


async def test_each_decision_comes_once_and_in_order_through_losses_repeats_and_new_binders(
    binder, quick_questions, monkeypatch
):
    monkeypatch.setattr(copies, "_KEPT_COPIES", 4)
    dice = random.Random(1)
    binder.loses = lambda: dice.random() < 0.1
    async with following(binder) as agent:
        for _ in range(60):
            nodes = dice.choices(["a.b", "b"], k=dice.choice([1, 2, 12]))
            await binder.decide(*nodes, kind=dice.choice(["Binding", "Eviction"]))
            if dice.random() < 0.1:
                await binder.take_over()
            if dice.random() < 0.1:
                await binder.repeat(len(nodes))
            expected = [(n, subject) for n, (subject, _) in enumerate(binder.decided, 1) if subject.endswith(".a.b")]
            if dice.random() < 0.5:
                await agent.sequences(len(expected))
        await agent.sequences(len(expected))
    kinds = ["bindings" if isinstance(each, Binding) else "evictions" for each in agent.read]
    assert [(each.sequence, f"asched.{kind}.a.b") for each, kind in zip(agent.read, kinds, strict=True)] == expected


async def test_a_decision_that_was_copied_before_nats_stopped_and_stored_after_comes_once(
    binder, nats_server, monkeypatch
):
    monkeypatch.setattr(copies, "_TICK_S", 0.05)
    asked = asyncio.Event()

    async def answer_as_the_queue(question):
        listing = {"kind": "List", "metadata": {"sequence": len(binder.decided), "eventSequence": 0}, "items": []}
        await binder.connection.publish(question.reply, json.dumps(listing).encode())
        asked.set()

    answering = []
    await binder.subscribe(
        "asched.query.>", lambda each: answering.append(asyncio.create_task(answer_as_the_queue(each)))
    )
    async with following(binder) as agent:
        await binder.decide("a.b", store=False)
        await agent.sequences(1)
        nats_server.restart()
        await until(asked.is_set)
        await retrying(lambda: binder.connection.store(*binder.decided[0]))
        await binder.decide("a.b")
        assert await agent.sequences(2) == [1, 2]


async def test_an_agent_is_told_when_another_decision_has_the_sequence_of_one_that_it_read(binder):
    await binder.decide("b")
    async with following(binder) as agent:
        await binder.decide("a.b", name="lost", store=False)
        await agent.sequences(1)
        binder.decided.pop()
        await binder.take_over()
        await binder.decide("a.b", "a.b", name="new")
        with pytest.raises(ExpiredError, match="is not the one that was read"):
            await agent.sequences(2)


async def test_what_ages_out_is_an_error_only_if_it_may_have_been_the_nodes(binder, few_questions):
    async with following(binder) as agent:
        await binder.decide("a.b", "b", "b", "b")
        await agent.sequences(1)
        await binder.connection.request("asched.copies.ask.a.b", b"", timeout_s=PATIENCE_S)
        await binder.age_out(3)
        await binder.take_over()
        await binder.decide("a.b")
        assert await agent.sequences(2) == [1, 5]
    async with Client(binder.url) as client:
        with anyio.fail_after(PATIENCE_S), pytest.raises(ExpiredError, match="what follows 1 has aged out"):
            await anext(client.decisions(node="c", after=1))


async def test_a_decision_that_aged_out_and_whose_copy_was_lost_is_an_error(binder, few_questions):
    async with following(binder) as agent:
        await binder.decide("a.b")
        await until(lambda: agent.read and binder.answers == 2)
        binder.loses = lambda: True
        await binder.decide("a.b", "b")
        await binder.age_out(2)
        binder.loses = lambda: False
        await binder.decide("a.b")
        with pytest.raises(ExpiredError, match="aged out"):
            await agent.sequences(2)
