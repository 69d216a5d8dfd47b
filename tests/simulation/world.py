"""A virtual clock, network and JetStream. All chance comes from one generator, so a seed replays a run."""

from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from random import Random

from msgspec import msgpack

from asched.state.records import INTAKE, NODES, WRITERS, Entry, load_shape, store_shape

LEASE_S = 2.0

encode = msgpack.Encoder(enc_hook=store_shape).encode
decode_entry = msgpack.Decoder(Entry, dec_hook=load_shape).decode


@dataclass(frozen=True)
class Weather:
    """How the network behaves. The defaults are those of a healthy one, which keeps messages in order."""

    latency_s: float = 0.0005
    lag_s: float = 0.002
    """A follower sees an entry up to this much later."""
    late: float = 0
    """The share of messages and entries that take up to `late_s` longer."""
    late_s: float = 0
    dropped: float = 0
    doubled: float = 0


class Observer:
    """Is told what happens, and may raise."""

    def appended(self, position, entry): ...
    def published(self, decision): ...
    def read(self, state): ...
    def stepped(self, process): ...


class World:
    def __init__(self, seed, configuration, observer=None):
        self.random, self.configuration = Random(seed), configuration
        self.observer = observer or Observer()
        self.now, self.weather = 0.0, Weather()
        self.processes = []
        self.inboxes = {INTAKE: [], NODES: []}
        self.log = []
        self.last = dict.fromkeys(WRITERS, 0)
        """The position of each writer's last entry."""
        self.fenced = set(WRITERS)
        self.published = 0
        self.checkpoint = None
        self.serial = count(1)
        self._leases = {}
        self._events = []

    def after(self, delay_s, action, *args, process=None):
        """A paused process gets its events when it wakes, and a dead one never."""
        heappush(self._events, (self.now + delay_s, next(self.serial), process, action, args))

    def run(self, duration_s):
        end = self.now + duration_s
        while self._events and self._events[0][0] <= end:
            self.now, serial, process, action, args = heappop(self._events)
            if process is None:
                action(*args)
            elif process.busy_until > self.now:
                heappush(self._events, (process.busy_until, serial, process, action, args))
            elif process in self.processes:
                process.now = self.now
                action(*args)
                process.work()
                self.observer.stepped(process)
        self.now = end

    def delay_s(self):
        weather = self.weather
        return weather.latency_s + (
            self.random.uniform(0, weather.late_s) if self.random.random() < weather.late else 0
        )

    def send(self, address, message, after_s=0):
        """A core message: it may be lost, late or doubled."""
        for process in self.processes:
            if process.address == address:
                chance = self.random.random()
                for _ in range(0 if chance < self.weather.dropped else 1 + (chance > 1 - self.weather.doubled)):
                    self.after(after_s + self.delay_s(), process.receive, message, process=process)

    def store(self, inbox, message):
        """What a producer's acknowledgement stands for."""
        self.inboxes[inbox].append(message)
        self.send(inbox, None)

    def append(self, process, stored, expected):
        """The server's side of an append. It is refused unless the writer's last entry is the one expected."""
        entry = decode_entry(stored)
        if entry.writer in self.fenced and self.last[entry.writer] != expected:
            self.after(self.delay_s(), process.answered, None, process=process)
            return
        self.log.append(stored)
        position = self.last[entry.writer] = len(self.log)
        self.observer.appended(position, entry)
        self.after(self.delay_s(), process.answered, position, process=process)
        for each in self.processes:
            self.after(
                self.delay_s() + self.random.uniform(0, self.weather.lag_s), each.catch_up, position, process=each
            )

    def publish(self, decisions):
        for decision in decisions:
            self.observer.published(decision)
            self.published = max(self.published, decision.sequence)

    def lease(self, process):
        """Take or renew the lease of the process's service. Returns whether it holds it."""
        holder, until = self._leases.get(process.address, (None, 0))
        if holder is not process and until > self.now:
            return False
        self._leases[process.address] = process, self.now + LEASE_S
        return True
