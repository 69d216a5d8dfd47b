"""Runs a command somewhere in the fleet and waits for its end. Ctrl-C cancels it.

    python examples/submit.py --cpu 500m -- sleep 5

The exit status is 0 if the job succeeded, and otherwise 1.
"""

import argparse
import asyncio
import os
import shlex
import sys
import uuid
from datetime import UTC, datetime
from typing import Any

from asched import Client
from asched.bus.client import BusError


def job(command: list[str], cpu: str, memory: str) -> dict[str, Any]:
    uid = str(uuid.uuid4())  # With a uid of our own, no repeat of this message can bring an ended job back.
    return {
        "kind": "Pod",
        "metadata": {"name": f"job-{uid[:8]}", "uid": uid, "annotations": {"asched.io/payload": shlex.join(command)}},
        "spec": {"containers": [{"name": "job", "resources": {"requests": {"cpu": cpu, "memory": memory}}}]},
    }


async def run(client: Client, pod: dict[str, Any]) -> bool:
    name = pod["metadata"]["name"]
    try:
        outcome = await client.submit(pod)
        if outcome.pod is None:
            print(f"{name} was rejected: {outcome.field}: {outcome.error}")
            return False
        print(f"{name} is bound to {outcome.node}" if outcome.node else f"{name} waits: {outcome.message}", flush=True)
        ended = await client.wait(outcome.pod)
    except asyncio.CancelledError:
        pod["metadata"]["deletionTimestamp"] = datetime.now(UTC).isoformat()
        await client.apply(pod)
        print(f"{name} is cancelled")
        return False
    print(f"{name} {ended.status.phase} on {ended.node}: {ended.status.message!a}")  # A node wrote that text.
    return ended.status.phase == "Succeeded"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--cpu", default="100m")
    parser.add_argument("--memory", default="64Mi")
    parser.add_argument("--nats", default=os.environ.get("ASCHED_NATS", "nats://127.0.0.1:4222"), metavar="URL")
    parser.add_argument("--prefix", default=os.environ.get("ASCHED_PREFIX", "asched"))
    parser.add_argument("--user", default=os.environ.get("ASCHED_USER"), help="its password is in ASCHED_PASSWORD")
    return parser.parse_args()


async def main(options: argparse.Namespace) -> int:
    password = os.environ.get("ASCHED_PASSWORD")
    async with Client(options.nats, prefix=options.prefix, user=options.user, password=password) as client:
        return 0 if await run(client, job(options.command, options.cpu, options.memory)) else 1


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main(parse_options())))
    except (BusError, ValueError) as error:
        sys.exit(f"submit: {error}")
