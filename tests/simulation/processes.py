"""The services' shells, on the virtual world. What they wrap is the real queue, worker and commit code."""

import json
from collections import deque
from itertools import count

from msgspec import msgpack

from asched.commit.binder import Binder
from asched.commit.evictor import Evictor
from asched.commit.worker import Worker
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.queue.borrowers import HEARTBEAT_INTERVAL_S
from asched.queue.queue import Queue
from asched.state.records import BINDER, INTAKE, NODES, Entry, Stored, Sweep, WorkerHeartbeat, load_shape
from asched.state.state import Head, State
from tests.simulation.world import decode_entry, encode

QUEUE = "queue"
ATTEMPT_S, RECHECK_S, ATTEMPTS_PER_LOAN = 100e-6, 25e-6, 200
DOWN_TOLERATION_S, KEEP_FINISHED_S = 300, 2

_decode_checkpoint = msgpack.Decoder(tuple[Head, list[Stored], dict[str, float]], dec_hook=load_shape).decode


class Process:
    """Follows LOG into a state of its own. `work` runs after each event."""

    address = ""

    def __init__(self, world, *, from_checkpoint=False):
        self.world, self.name = world, f"{self.address or 'worker'}-{next(world.serial)}"
        self.state, self.busy_until = State(keep_outputs=self.address == BINDER), 0
        self.mail = deque()
        self._alarm = 0
        if from_checkpoint and world.checkpoint:
            head, objects, departed = _decode_checkpoint(world.checkpoint)
            self.state.restore(head, objects, departed.items())
            world.observer.read(self.state)
        world.processes.append(self)
        world.after(world.delay_s(), self.read, len(world.log), process=self)
        world.after(world.random.uniform(0, HEARTBEAT_INTERVAL_S), self._tick, process=self)

    def read(self, last):
        for position in range(self.state.position + 1, last + 1):
            entry = decode_entry(self.world.log[position - 1])
            self.observe(entry, self.state.apply(position, entry))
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

    def observe(self, entry, changes): ...
    def tick(self): ...
    def work(self): ...


class WorkerProcess(Process):
    def __init__(self, world, **options):
        super().__init__(world, **options)
        self.address, self.worker = self.name, Worker(self.state, world.configuration, self.name)

    def observe(self, entry, changes):
        self.worker.observe(entry, changes)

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

    address, queue = QUEUE, None

    def observe(self, entry, changes):
        if self.queue is not None:
            self.queue.observe(entry, changes, self.world.now)

    def receive(self, hello):
        if self.queue is not None:
            self.queue.heard(hello, self.world.now)

    def tick(self):
        world = self.world
        if not world.lease(self):
            self.queue = None
        elif self.queue is None:
            self.queue = Queue(self.state, world.configuration, f"{self.name}.{next(world.serial)}", world.now)

    def work(self):
        if self.queue is not None:
            for loan in self.queue.lend(self.world.now):
                self.world.send(loan.worker, loan)
            self.wake_at(self.queue.deadline())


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
            self.append([], cursor=decode_entry(world.log[self.own - 1]).cursor if self.own else 0)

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
            records = [self._parse(message) for message in messages]
            after_nodes = len(self.world.inboxes[NODES]) if self.address == INTAKE else 0
            self.append(records, cursor=cursor + len(messages), after_nodes=after_nodes)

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


class BinderProcess(Writer):
    address = BINDER

    def take_over(self):
        self.binder = Binder(self.state, self.world.configuration)
        self.evictor = Evictor(self.state, self.binder.snapshot, DOWN_TOLERATION_S, self.world.now)
        self.sent = self.stored = self.world.published

    def observe(self, entry, changes):
        if self.active:
            self.binder.observe(entry, changes)
            self.evictor.observe(entry, changes, self.world.now)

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
        proposals = []
        while self.mail and self.mail[0].position <= self.state.position:
            proposals.append(self.mail.popleft())
        records = [*(self.binder.judge(proposals) if proposals else ()), *self.evictor.due(world.now)]
        if self.state.lifecycle.has_expired(sweep := Sweep(world.now - KEEP_FINISHED_S, 0)):
            records.append(sweep)
        if records:
            self.busy_until = world.now + sum(len(each.steps) for each in proposals) * RECHECK_S
            self.append(records, cursor=self.stored)

    def _publish(self, decisions):
        self.world.publish(decisions)
        self.stored = max(self.stored, decisions[-1].sequence)
        self.sent = max(self.sent, self.stored)


def start_services(world, *, workers, copies):
    for kind in (IntakeProcess, NodesProcess, QueueProcess, BinderProcess) * copies + (WorkerProcess,) * workers:
        kind(world)
