"""The services' state machines around one state, with no broker and a clock that the caller sets.

`Simulator` runs one of each. The tests script races on this, and give each simulated process one of its own.
"""

from asched.commit.binder import Binder
from asched.commit.committer import Committer, Expiry
from asched.commit.worker import Worker
from asched.config.configuration import Configuration
from asched.queue.lender import Lender
from asched.state.lifecycle import Change
from asched.state.records import Entry
from asched.state.state import State


class Machines:
    """None runs at first. One that is started takes the state as it is, as a process does that takes over."""

    def __init__(self, configuration: Configuration, *, keep_outputs: bool = True) -> None:
        self.now = 0.0
        self.configuration = configuration
        self.state = State(keep_outputs=keep_outputs)
        self.workers: dict[str, Worker] = {}
        self.lender: Lender | None = None
        self.binder: Binder | None = None
        self.committer: Committer | None = None

    def start_worker(self, name: str) -> Worker:
        worker = self.workers[name] = Worker(self.state, self.configuration, name)
        return worker

    def start_lender(self, name: str) -> Lender:
        self.lender = Lender(self.state, self.configuration, name, self.now)
        return self.lender

    def start_binder(self, expiry: Expiry) -> Committer:
        self.binder = Binder(self.state, self.configuration)
        self.committer = Committer(self.binder, expiry, self.now)
        return self.committer

    def read(self, entry: Entry) -> list[Change]:
        """Fold LOG's next entry, and show it to each machine that runs."""
        changes = self.state.apply(self.state.position + 1, entry)
        for worker in self.workers.values():
            worker.observe(entry, changes)
        if self.binder and self.committer:
            self.binder.observe(entry, changes)
            self.committer.observe(entry, changes, self.now)
        if self.lender:
            self.lender.observe(entry, changes, self.now)
        return changes
