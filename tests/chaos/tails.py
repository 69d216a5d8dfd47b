"""Cuts the tail of each stream in turn, and then does what an operator would: start what stopped, and recover."""

import subprocess
import sys
from base64 import urlsafe_b64decode
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from asched.bus.inbox import Inbox
from asched.bus.names import Names
from asched.state.records import INTAKE, NODES
from tests.chaos.audit import Audit
from tests.support.tails import losing_tail

STREAMS = ("PODS", "NODES", "LOG", "DECISIONS", "EVENTS", "REJECTED", "CHECKPOINTS", "LEASES")
_STEPS = 4


@dataclass
class HoldingTrims:
    """A process's patch. Input that both LOG and an inbox have lost is gone, which no audit could call clean."""

    flag: Path
    other_patches: list

    def __call__(self):
        trim, flag = Inbox._trim, self.flag

        async def unless_held(self):
            return (0, 0) if flag.exists() else await trim(self)

        Inbox._trim = unless_held
        for patch in filter(None, self.other_patches):
            patch()


class Tails:
    """The load and the recording of LOG must pause during `cut`."""

    def __init__(self, deployment, faults, log, load, flag):
        self.lost_histories = []
        """For each cut of LOG, its position and the decisions that the entries up to the cut had made."""
        self._deployment, self._faults, self._log, self._load, self._flag = deployment, faults, log, load, flag
        self._streams = cycle(STREAMS)

    def cut(self):
        deployment, stream = self._deployment, next(self._streams)
        self._flag.touch()
        with losing_tail(deployment, stream):
            for _ in range(_STEPS):
                self._load.step(whole=True)
            deployment.wait("LOG to cover the inboxes", self._is_covered)
            if stream == "LOG":  # The audit must read every entry that is lost, and then where LOG ends.
                for process in deployment.running():
                    process.kill()
                self._log.read()
        deployment.server.start()
        if stream == "LOG":
            self._recover()
        self._flag.unlink()
        self._faults.counts[f"lost tail of {stream}"] += 1

    def _is_covered(self):
        cursors = {entry.writer: entry.cursor for _, entry in self._log.read()}
        inboxes = {INTAKE: "PODS", NODES: "NODES"}
        return all(cursors[role] == self._deployment.outside.state(name)["last_seq"] for role, name in inboxes.items())

    def _recover(self):
        deployment, audit = self._deployment, Audit(self._load, self.lost_histories)
        audit.follow(self._log.entries)
        end, checkpoint = deployment.outside.state("LOG")["last_seq"], self._newest_checkpoint()
        kept_through = max(end, checkpoint)
        self._log.rewind(kept_through, end if end >= checkpoint else checkpoint + 1)
        self.lost_histories.append((kept_through, audit.decisions()))
        command = [sys.executable, "-m", "asched_services", "recover", *deployment.connection_options, "--timeout", "5"]

        def recovered():
            self._faults.start_missing(("intake", "nodes"))
            for process in deployment.running():
                process.supervised = False
            return subprocess.run(command, capture_output=True).returncode == 0

        deployment.wait("a recovery", recovered)
        self._faults.restore()

    def _newest_checkpoint(self):
        described = f"$O.{Names(self._deployment.prefix).checkpoint_bucket}.M."
        state = self._deployment.outside.api("INFO", "CHECKPOINTS", {"subjects_filter": f"{described}>"})["state"]
        return max(
            (int(urlsafe_b64decode(each.removeprefix(described))) for each in state.get("subjects", ())), default=0
        )
