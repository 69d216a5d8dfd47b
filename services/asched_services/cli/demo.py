"""`asched demo`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio
import click
import msgspec

from asched.bus.client import Client
from asched.bus.jetstream.errors import BusError
from asched.bus.queries import QUEUED, PodView
from asched.explain.report import Report
from asched.objects.node import ZONE
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, read_manifests
from asched_services.cli.report_text import show_report
from asched_services.supervisor import Supervisor, SupervisorError

_PATIENCE_S = 60
_TOO_BIG = "default/train-large"
_WHY = "demo.asched.io/why"

Manifests = Sequence[dict[str, Any]]


@click.command()
def command() -> None:
    """Bring the services up, schedule a sample fleet through them, and show what went where and why.

    It uses a nats-server of its own on a free port, and leaves nothing behind.
    """
    fleet = _sample("fleet.yaml")
    newcomer = _sample("newcomer.yaml")
    with tempfile.TemporaryDirectory(prefix="asched-demo-") as folder, tempfile.TemporaryFile() as logs:
        try:
            with Supervisor({"storage_mb": 64}, logs, inherit=False) as services:
                url = services.start_nats(Path(folder), 0, {}, fsync=False)
                services.start_all(workers=2)
                terminal.note(f"Starting intake, nodes, queue, binder and two workers on {url}")
                anyio.run(_tell, url, fleet, newcomer)
        except (SupervisorError, BusError, TimeoutError) as error:
            logs.seek(0)
            last_logs = logs.read().decode(errors="replace").splitlines()[-10:]
            raise terminal.Failed(str(error) or "the services did not answer in time", *last_logs) from None


def _sample(name: str) -> Manifests:
    path = Path(__file__).parents[1] / "sample" / name
    return [document.manifest for document in expanded(read_manifests([str(path)])).documents]


async def _tell(url: str, fleet: Manifests, newcomer: Manifests) -> None:
    async with Client(url, timeout=_PATIENCE_S) as client:
        receipt = await client.apply(fleet, confirm=True)
        with anyio.fail_after(_PATIENCE_S):
            while QUEUED in (await client.status(after=receipt)).reasons:
                await anyio.sleep(0.05)
        pods = (await client.pods()).items

        terminal.section("The fleet")
        terminal.table(
            ("NODE", "ZONE", "CPU", "MEMORY", "GPUS", "TAINTS"),
            [
                (
                    node.name,
                    node.metadata.labels[ZONE],
                    *(node.status.allocatable.get(resource, "-") for resource in ("cpu", "memory", "nvidia.com/gpu")),
                    ", ".join(taint.key for taint in node.spec.taints) or "-",
                )
                for node in (await client.nodes()).items
            ],
        )
        terminal.section("What went where")
        rules = {each["metadata"]["name"]: each["metadata"].get("annotations", {}).get(_WHY, "") for each in fleet}
        rows = [
            (pod.metadata.name, pod.node or "(pending)", await _score(client, pod), rules[pod.metadata.name])
            for pod in pods
        ]
        terminal.table(("POD", "NODE", "SCORE", "WHAT IT ASKS FOR"), rows)
        for title, key in (("Why there?", "default/search"), ("Why is it pending?", _TOO_BIG)):
            terminal.section(f"{title} (asched explain {key})")
            show_report(await _report(client, key))

        terminal.section(f"A node joins: {newcomer[0]['metadata']['name']}")
        position = (await client.pods()).sequence
        await client.apply(newcomer)
        with anyio.fail_after(_PATIENCE_S):
            async for binding in client.bindings(after=position):
                terminal.say(f"{binding.metadata.name} is bound to {binding.node}.")
                break
    terminal.say()
    terminal.say("Next: `asched up` keeps the services running, and `asched apply -f FILE` gives them work.")


async def _report(client: Client, key: str) -> Report:
    return msgspec.convert(await client.explain(key), Report)


async def _score(client: Client, pod: PodView) -> str:
    recorded = (await _report(client, pod.key)).recorded
    return str(sum(recorded.scores.values())) if recorded else "-"
