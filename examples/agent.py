"""The least that an agent does: it reports its node, runs the payload of each pod bound there, and reports the end.

    python examples/agent.py edge-1 --cpu 4 --memory 8Gi

Whoever may submit a pod may run commands here, as this user. For real work, use `asched agent`.
"""

import argparse
import math
import os
import shlex
import sys
from contextlib import aclosing

import anyio
from anyio.abc import TaskGroup

from asched import Client
from asched.bus.client import Binding, BusError, PodView

HEARTBEAT_S = 5

running: dict[str, anyio.CancelScope] = {}
"""By uid. Cancelling one kills its process."""


async def run(client: Client, pod: Binding | PodView, scope: anyio.CancelScope) -> None:
    await client.report_pod(pod, "Running")  # Before the start, so that the next agent does not start it again.
    status, message = 1, "evicted"
    with scope:
        try:
            command = shlex.split(pod.payload) or ["false"]
            done = await anyio.run_process(
                command, stdout=None, stderr=None, env={"PATH": os.environ["PATH"]}, check=False
            )
            status, message = done.returncode, f"exit status {done.returncode}"
        except (OSError, ValueError) as error:
            message = str(error)
    await client.report_pod(pod, "Failed" if status else "Succeeded", message=message)
    running.pop(pod.metadata.uid, None)


def start(client: Client, tasks: TaskGroup, pod: Binding | PodView) -> None:
    scope = running[pod.metadata.uid] = anyio.CancelScope()
    tasks.start_soon(run, client, pod, scope)


async def send_heartbeats(client: Client, name: str) -> None:
    while True:
        await client.heartbeat(name)
        await anyio.sleep(HEARTBEAT_S)


async def serve(client: Client, tasks: TaskGroup, name: str, allocatable: dict[str, str]) -> None:
    receipt = await client.report_node({"metadata": {"name": name}, "status": {"allocatable": allocatable}})
    tasks.start_soon(send_heartbeats, client, name)

    listing = await client.pods(node=name, after=receipt)
    for pod in listing.items:
        if pod.sequence and not pod.finished:  # One with no sequence came with a nodeName: something else runs it.
            if pod.status.phase == "Pending" and not pod.evicted:
                start(client, tasks, pod)
            else:
                await client.report_pod(pod, "Failed", reason="Lost", message="the agent was away")
    print(f"Caught up with decision {listing.sequence}", flush=True)

    async with aclosing(client.decisions(node=name, after=listing.sequence)) as decisions:
        async for decision in decisions:
            if isinstance(decision, Binding):
                start(client, tasks, decision)
            elif scope := running.get(decision.metadata.uid):
                scope.cancel()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help="of this node")
    parser.add_argument("--cpu", default="1")
    parser.add_argument("--memory", default="1Gi")
    parser.add_argument("--nats", default=os.environ.get("ASCHED_NATS", "nats://127.0.0.1:4222"), metavar="URL")
    parser.add_argument("--prefix", default=os.environ.get("ASCHED_PREFIX", "asched"))
    options = parser.parse_args()
    login = {"user": os.environ.get("ASCHED_USER"), "password": os.environ.get("ASCHED_PASSWORD")}
    # With no timeout, every call outwaits an outage, and no end goes unreported.
    client = Client(options.nats, prefix=options.prefix, timeout=math.inf, **login)
    async with client, anyio.create_task_group() as tasks:
        await serve(client, tasks, options.name, {"cpu": options.cpu, "memory": options.memory})


if __name__ == "__main__":
    try:
        anyio.run(main)
    except* KeyboardInterrupt:
        pass
    except* (BusError, ValueError) as errors:
        sys.exit(f"agent: {errors.exceptions[0]}")
