"""Makes this machine a node: each pod that is bound here has its payload run as a command line.

    python examples/agent.py edge-1 --cpu 4 --memory 8Gi --label disk=ssd

Whoever may submit a pod may run commands here, as this user. Jobs outlive the agent, and the next one that has the
same --data takes them over.
"""

import argparse
import fcntl
import hashlib
import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from asched import Client, Scheduler
from asched.bus.client import Binding, BusError, Eviction, ExpiredError, PodView, UnavailableError

log = logging.getLogger("agent")

HEARTBEAT_S = 5
CATCH_UP_S = 600
POLL_S = 0.1

# Stands between agent and job, so that the exit status is kept while no agent runs. Its stdin is the job's lock.
KEEPER = 'trap : TERM; echo $$ >"$0/pid"; "$@" </dev/null; echo $? >"$0/status"; kill -KILL 0'


class Job:
    """One binding's process. All that is known of it is in its directory, which exists before the process does."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.stopped_for = ""
        self._child: subprocess.Popen[bytes] | None = None

    def start(self, command: list[str], variables: dict[str, str]) -> None:
        if not shutil.which(command[0]):
            raise FileNotFoundError(f"there is no program {command[0]!a}")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
        self.directory.mkdir()
        try:
            sync(self.directory.parent)
            with (self.directory / "lock").open("w") as lock, (self.directory / "output").open("w") as output:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._child = subprocess.Popen(
                    ["/bin/sh", "-c", KEEPER, self.directory, *command],
                    stdin=lock,
                    stdout=output,
                    stderr=output,
                    env=inherited | variables,
                    start_new_session=True,
                )
        except (OSError, ValueError):
            shutil.rmtree(self.directory)
            raise

    @property
    def running(self) -> bool:
        """Asks the lock, because after a restart the pid may be another process's."""
        if self._child:
            return self._child.poll() is None
        try:
            with (self.directory / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    async def wait(self) -> int | None:
        """The exit status, or None if it was killed or the machine went down."""
        while self.running:
            await anyio.sleep(POLL_S)
        return self._number("status")

    async def stop(self, grace_s: float) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            while self.running and not self._number("pid"):
                await anyio.sleep(POLL_S)
            if self.running and (pid := self._number("pid")):
                with suppress(ProcessLookupError):
                    os.killpg(pid, how)
            with anyio.move_on_after(grace_s):
                await self.wait()

    def _number(self, name: str) -> int | None:
        with suppress(FileNotFoundError, ValueError):
            return int((self.directory / name).read_text())
        return None


class Agent:
    def __init__(self, client: Client, tasks: TaskGroup, node: dict[str, Any], data: Path, grace_s: float) -> None:
        self.client, self.tasks, self.node, self.data, self.grace_s = client, tasks, node, data, grace_s
        self.name: str = node["metadata"]["name"]
        self.jobs: dict[str, Job] = {}
        """Those whose end is not reported yet, by `identity`."""

    async def send_heartbeats(self) -> None:
        while True:
            await self.client.heartbeat(self.name)
            await anyio.sleep(HEARTBEAT_S)

    async def serve(self) -> None:
        while True:
            try:
                sequence = await self.catch_up()
                with anyio.move_on_after(CATCH_UP_S):  # Catching up also clears old directories away.
                    await self.follow(sequence)
            except (ExpiredError, UnavailableError) as error:
                log.warning("Catching up again: %s", error)
                await anyio.sleep(1)

    async def catch_up(self) -> int:
        """Makes this machine agree with the list of its pods. Returns where that list ends."""
        receipt = await self.client.report_node(self.node)
        listing = await self.client.pods(node=self.name, after=receipt)
        bound = [pod for pod in listing.items if pod.sequence]  # The others came with a nodeName: not ours to run.
        for directory in set(self.data.glob("job-*")) - {self.directory_of(pod) for pod in bound}:
            self.tasks.start_soon(self.discard, Job(directory))
        for pod in bound:
            if pod.finished:  # Perhaps only for asched, which ends the pods of a node that it has lost.
                self.tasks.start_soon(Job(self.directory_of(pod)).stop, self.grace_s)
            else:
                self.take(pod)
                if pod.evicted:
                    self.evict(pod, pod.status.reason or pod.status.conditions[-1].reason)
        log.info("Caught up with decision %d", listing.sequence)
        return listing.sequence

    async def follow(self, sequence: int) -> None:
        async with aclosing(self.client.decisions(node=self.name, after=sequence)) as decisions:
            async for decision in decisions:
                if isinstance(decision, Binding):
                    self.take(decision)
                else:
                    self.evict(decision, decision.cause)

    def take(self, pod: Binding | PodView) -> None:
        directory, known = self.directory_of(pod), self.jobs.get(identity(pod))
        if not known or known.directory != directory:  # A pod that was released may come back, with a new binding.
            job = self.jobs[identity(pod)] = Job(directory)
            self.tasks.start_soon(self.run, pod, job)

    def evict(self, pod: Eviction | PodView, cause: str) -> None:
        if (job := self.jobs.get(identity(pod))) and not job.stopped_for:
            log.info("Stopping %s: %s", pod.metadata.name, cause)
            job.stopped_for = cause
            self.tasks.start_soon(job.stop, self.grace_s)

    async def run(self, pod: Binding | PodView, job: Job) -> None:
        try:
            if not job.directory.exists() and not job.stopped_for:  # The directory is why nothing starts twice.
                job.start(command_of(pod), {"POD_NAME": pod.metadata.name, "BINDING_SEQUENCE": str(pod.sequence)})
                log.info("Started %s in %s", pod.metadata.name, job.directory)
        except ValueError as error:  # No other node would do better.
            await self.client.report_pod(pod, "Failed", reason="BadPayload", message=str(error))
        except OSError as error:
            log.warning("Releasing %s: %s", pod.metadata.name, error)
            await self.client.release(pod, str(error))
        else:
            await self.watch(pod, job)
        if self.jobs.get(identity(pod)) is job:
            del self.jobs[identity(pod)]

    async def watch(self, pod: Binding | PodView, job: Job) -> None:
        if job.running and not job.stopped_for:
            await self.client.report_pod(pod, "Running")
        status = await job.wait()
        message = "no exit status" if status is None else f"exit status {status}"
        log.info("%s ended: %s", pod.metadata.name, message)
        if status == 0:
            await self.client.report_pod(pod, "Succeeded", message=message)
        else:
            await self.client.report_pod(pod, "Failed", reason=job.stopped_for or "Error", message=message)

    async def discard(self, job: Job) -> None:
        """Its pod is gone: deleted while the agent was away, or finished long ago."""
        await job.stop(self.grace_s)
        shutil.rmtree(job.directory, ignore_errors=True)

    def directory_of(self, pod: Binding | PodView) -> Path:
        return self.data / f"job-{pod.sequence}-{identity(pod)}"


def identity(pod: Binding | Eviction | PodView) -> str:
    """A digest, because a uid is a submitter's text and this goes into a path."""
    metadata = pod.metadata
    return hashlib.sha256(f"{metadata.namespace}/{metadata.name}/{metadata.uid}".encode()).hexdigest()[:16]


def command_of(pod: Binding | PodView) -> list[str]:
    if not (command := shlex.split(pod.payload)):
        raise ValueError("the annotation asched.io/payload holds no command")
    return command


def sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def label(text: str) -> tuple[str, str]:
    key, value = text.split("=")
    return key, value


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="of this node")
    parser.add_argument("--cpu", default=str(os.cpu_count()), help="what it offers (default: all)")
    parser.add_argument("--memory", default=str(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")))
    parser.add_argument("--label", type=label, action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data", type=Path, default=Path.home() / ".local/state/asched-agent", metavar="DIR")
    parser.add_argument("--grace", type=float, default=10, metavar="SECONDS", help="between SIGTERM and SIGKILL")
    parser.add_argument("--nats", default=os.environ.get("ASCHED_NATS", "nats://127.0.0.1:4222"), metavar="URL")
    parser.add_argument("--prefix", default=os.environ.get("ASCHED_PREFIX", "asched"))
    parser.add_argument("--user", default=os.environ.get("ASCHED_USER"), help="its password is in ASCHED_PASSWORD")
    return parser.parse_args()


async def main(options: argparse.Namespace) -> None:
    node = {
        "kind": "Node",
        "metadata": {"name": options.name, "labels": dict(options.label)},
        "status": {"allocatable": {"cpu": options.cpu, "memory": options.memory}},
    }
    Scheduler().apply(node)  # A node cannot read the rejections, so it checks its report first.
    data = options.data.resolve() / options.prefix / options.name
    data.mkdir(parents=True, exist_ok=True)
    login = {"user": options.user, "password": os.environ.get("ASCHED_PASSWORD")}
    # With no timeout, every call outwaits an outage, and no job's end goes unreported.
    client = Client(options.nats, prefix=options.prefix, timeout=math.inf, **login)
    async with client, anyio.create_task_group() as tasks:
        agent = Agent(client, tasks, node, data, options.grace)
        tasks.start_soon(agent.send_heartbeats)
        await agent.serve()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        anyio.run(main, parse_options())
    except* KeyboardInterrupt:
        pass
    except* (BusError, ValueError, OSError) as errors:
        sys.exit(f"agent: {errors.exceptions[0]}")
