"""The services' shells, on the virtual world. What they wrap is the real queue, worker and commit code."""

import json
from collections import deque
from itertools import count

from msgspec import msgpack

from asched.commit.committer import Expiry
from asched.commit.node_changes import news_of
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.queue.lender import HEARTBEAT_INTERVAL_S
from asched.simulation.machines import Machines
from asched.state.records import BINDER, INTAKE, NODES, Entry, Stored, WorkerHeartbeat, load_shape
from asched.state.state import Head, State
from tests.simulation.world import decode_entry, encode

QUEUE = "queue"
ATTEMPT_S, RECHECK_S, ATTEMPTS_PER_LOAN = 100e-6, 25e-6, 200
DOWN_TOLERATION_S, KEEP_FINISHED_S = 300, 2

_decode_checkpoint = msgpack.Decoder(tuple[Head, list[Stored], dict[str, float]], dec_hook=load_shape).decode


class Process(Machines):
    """Follows LOG into a state of its own. `work` runs after each event."""

    address = ""

    def __init__(self, world, *, from_checkpoint=False):
        self.world, self.name = world, f"{self.address or 'worker'}-{next(world.serial)}"
        super().__init__(world.configuration, keep_outputs=self.address == BINDER)
        self.busy_until = 0
        self.mail = deque()
        self._alarm = 0
        if from_checkpoint and world.checkpoint:
            head, objects, departed = _decode_checkpoint(world.checkpoint)
            self.state.restore(head, objects, departed.items())
            world.observer.read(self.state)
        world.processes.append(self)
        world.after(world.delay_s(), self.catch_up, len(world.log), process=self)
        world.after(world.random.uniform(0, HEARTBEAT_INTERVAL_S), self._tick, process=self)

    def catch_up(self, last):
        for position in range(self.state.position + 1, last + 1):
            self.read(decode_entry(self.world.log[position - 1]))
            self.world.observer.read(self.state)

    def receive(self, message):
        self.mail.append(message)

    def wake_at(self, time):
        if self._alarm <= self.world.now or time < self._alarm:
            self._alarm = max(time, self.world.now) + 1e-6
            self.world.after(self._alarm - self.world.now, lambda: None, process=self)

    def _tick(self):
        self.tick()
        self.world.after(HEARTBEAT_INTERVAL_S, self._tick, process=self)

    def tick(self): ...
    def work(self): ...


class WorkerProcess(Process):
    def __init__(self, world, **options):
        super().__init__(world, **options)
        self.address, self.worker = self.name, self.start_worker(self.name)

    def tick(self):
        self.world.send(QUEUE, WorkerHeartbeat(self.name))

    def work(self):
        if self.mail and self.mail[0].position <= self.state.position:
            attempts = count(1)
            proposal = self.worker.propose(self.mail.popleft(), lambda: next(attempts) >= ATTEMPTS_PER_LOAN)
            spent_s = len(proposal.steps) * ATTEMPT_S
            self.world.send(BINDER, proposal, after_s=spent_s)
            self.busy_until = self.world.now + spent_s
            self.wake_at(self.busy_until)


class QueueProcess(Process):
    """Nothing fences a queue: one that wakes lends on until it finds that its lease is gone."""

    address = QUEUE

    def receive(self, heartbeat):
        if self.lender is not None:
            self.lender.heard(heartbeat, self.world.now)

    def tick(self):
        world = self.world
        if not world.lease(self):
            self.lender = None
        elif self.lender is None:
            self.start_lender(f"{self.name}.{next(world.serial)}")

    def work(self):
        if self.lender is not None:
            for loan in self.lender.lend(self.world.now):
                self.world.send(loan.worker, loan)
            self.wake_at(self.lender.deadline())


class Writer(Process):
    """Appends one entry at a time, and reads it back before the next."""

    author, active, own, waiting = "", False, 0, False
    stall_s = 0
    """How long it will pause between making its next entry and sending it."""

    def tick(self):
        world = self.world
        if not world.lease(self):
            self.resign()
        elif not (self.author or self.waiting):
            self.author, self.own = f"{self.name}.{next(world.serial)}", world.last[self.address]
            last = decode_entry(world.log[self.own - 1]) if self.own else Entry(self.address, "", 0, [])
            self.append([], cursor=last.cursor, after_nodes=last.after_nodes)

    def append(self, records, **fields):
        world, self.waiting = self.world, True
        stored = encode(Entry(self.address, self.author, world.now, records, **fields))
        if records and self.stall_s:
            self.busy_until, self.stall_s = world.now + self.stall_s, 0
        world.after(world.delay_s(), world.after, 0, world.append, self, stored, self.own, process=self)

    def answered(self, position):
        self.waiting = False
        if position is None:
            self.resign()
        else:
            self.own = position

    def resign(self):
        self.author, self.active = "", False
        self.mail.clear()

    def work(self):
        if self.author and not self.waiting and self.state.position >= self.own:
            if not self.active:
                self.active = True
                self.take_over()
            self.write()

    def take_over(self): ...


class InboxWriter(Writer):
    def receive(self, message):
        """It only says that there is more to read."""

    def write(self):
        cursor = self.state.cursors[self.address]
        if messages := self.world.inboxes[self.address][cursor:]:
            records = [record for message in messages if (record := self.news(self._parse(message)))]
            after_nodes = len(self.world.inboxes[NODES]) if self.address == INTAKE else 0
            self.append(records, cursor=cursor + len(messages), after_nodes=after_nodes)

    def news(self, record):
        return record

    def _parse(self, message):
        data = json.dumps(message.body).encode()
        if message.reporter:
            record = parse_report(data, message.reporter)
        else:
            (record,) = parse_message(data, nodes=self.address == NODES)
        assert not isinstance(record, Refusal), record
        return record


class IntakeProcess(InboxWriter):
    address = INTAKE


class NodesProcess(InboxWriter):
    address = NODES

    def take_over(self):
        self.nodes = State()
        self.nodes.fold(self.state.nodes.values())

    def news(self, record):
        return news_of(record, self.nodes)


class BinderProcess(Writer):
    address = BINDER

    def take_over(self):
        self.start_binder(Expiry(DOWN_TOLERATION_S, KEEP_FINISHED_S))
        self.sent = self.stored = self.world.published

    def resign(self):
        super().resign()
        self.binder = self.committer = None

    def receive(self, proposal):
        if self.author:
            self.mail.append(proposal)

    def tick(self):
        super().tick()
        state = self.state
        if self.active and self.stored >= state.outputs.decided:
            self.world.checkpoint = encode((state.head(), state.objects(), state.lifecycle.departed))

    def write(self):
        world = self.world
        decisions = [each for each in self.state.outputs.decisions if each.sequence > self.sent]
        if decisions and self.stored == self.sent:
            self.sent = decisions[-1].sequence
            world.after(world.delay_s(), self._publish, decisions, process=self)
        while self.mail:
            self.committer.receive(self.mail.popleft())
        if records := list(self.committer.records(world.now, world.now)):
            self.busy_until = world.now + sum(getattr(each, "tried", 0) for each in records) * RECHECK_S
            self.append(records, cursor=self.stored)

    def _publish(self, decisions):
        self.world.publish(decisions)
        self.stored = max(self.stored, decisions[-1].sequence)
        self.sent = max(self.sent, self.stored)


def start_services(world, *, workers, copies):
    for kind in (IntakeProcess, NodesProcess, QueueProcess, BinderProcess) * copies + (WorkerProcess,) * workers:
        kind(world)
