"""`asched logs`."""

import codecs
import re
import sys
from contextlib import suppress
from typing import NamedTuple

import anyio
import click
from msgspec.structs import replace

from asched.bus.client import Client, NotFoundError, OutputQuery, UnavailableError
from asched_services.cli import terminal
from asched_services.cli.live import Live, live_options
from asched_services.manifests import printable

_POLL_S = 2
_START_PAUSE_S = 0.2
_SHOWN_FAULTS = 10
_HARMLESS = re.compile(r"([\n\r\t]|\x1b\[[0-9;]*m)")
"""What a terminal may obey: line ends, tabs and colours."""


class _Source(NamedTuple):
    name: str
    uid: str
    node: str


@click.command()
@click.argument("target", metavar="POD|JOB")
@click.option("-n", "--namespace", default="default", help="Unless the argument is NAMESPACE/NAME.")
@click.option("-f", "--follow", is_flag=True, help="Wait for it to start, and go on until it ends.")
@click.option("--tail", type=click.IntRange(-1), default=-1, metavar="N", help="Begin with only the last N lines.")
@click.option("--index", type=click.IntRange(0), metavar="N", help="Of a Job, only the task with this index.")
@live_options
def command(target: str, namespace: str, follow: bool, tail: int, index: int | None, live: Live) -> None:
    """Print what a pod wrote to its standard output and error, from whichever machine ran it.

    For a Job, as NAME or job/NAME, it prints the latest task of each index in turn.
    """
    qualifier, _, name = target.rpartition("/")
    kind = qualifier.removesuffix("s") if qualifier in ("pod", "pods", "job", "jobs") else ""
    namespace = qualifier if qualifier and not kind else namespace
    if not name:
        raise click.UsageError("Give the name of a pod or a Job.")

    async def work(client: Client) -> None:
        pod = None if kind == "job" or index is not None else await _pod(client, namespace, name)
        sources = [pod] if pod or kind == "pod" else await _tasks(client, namespace, name, index)
        if not (found := list(filter(None, sources))):
            what = f"task with the index {index} of a Job" if index is not None else kind or "pod or Job"
            raise terminal.Failed(f"there is no {what} {name} in namespace {namespace}")
        faults = []
        for source in found:
            try:
                await _show(client, namespace, source, follow, tail, f"[{source.name}] " if len(found) > 1 else "")
            except NotFoundError as error:
                faults.append(str(error))
        if faults:
            raise terminal.Failed(*terminal.first_lines(faults, _SHOWN_FAULTS))

    with suppress(KeyboardInterrupt):
        live.run(work)


async def _pod(client: Client, namespace: str, name: str) -> _Source | None:
    for pod in (await client.pods(namespace=namespace, name=name)).items:
        return _Source(name, pod.metadata.uid, pod.node)
    task = await client.workloads.task(namespace, name)  # The controller remembers for longer.
    return _Source(name, task.uid, task.node) if task else None


async def _tasks(client: Client, namespace: str, name: str, index: int | None) -> list[_Source]:
    jobs = await client.workloads.find("Job", namespace=namespace, name=name)
    job = max(jobs, key=lambda each: each.metadata.deletion_timestamp is None, default=None)
    tasks = await client.workloads.tasks(job) if job else []
    tasks.sort(key=lambda task: (task.index or 0, task.name))
    return [
        _Source(task.name, task.uid, task.node) for task in tasks if not task.replaced and index in (None, task.index)
    ]


async def _show(client: Client, namespace: str, source: _Source, follow: bool, tail: int, label: str) -> None:
    query = OutputQuery(namespace, source.name, source.uid)
    node = await _node_once_started(client, query, source.node, follow)
    writer = _Writer(label)
    held = bytearray() if tail >= 0 else None
    while True:
        try:
            output = await client.workloads.output(node, query)
        except UnavailableError as error:
            if query.wait_seconds:  # Following outwaits a restart of the agent.
                continue
            raise NotFoundError(f"the output of {source.name} is on {node}, but there was {error}") from None
        if output.offset > query.offset and held is None:
            terminal.note(f"{output.offset - query.offset:,} earlier bytes of {source.name} were not kept.")
        query = replace(query, offset=output.offset + len(output.data))
        if held is None:
            writer.write(output.data)
        else:
            held += output.data
        if query.offset >= output.size:
            if held is not None and tail:
                writer.write(b"".join(bytes(held).splitlines(keepends=True)[-tail:]))
            if output.ended or not follow:
                return writer.close()
            held = None
            query = replace(query, wait_seconds=_POLL_S)


async def _node_once_started(client: Client, query: OutputQuery, node: str, follow: bool) -> str:
    while True:
        listing = await client.pods(namespace=query.namespace, name=query.name)
        pod = next((each for each in listing.items if each.metadata.uid == query.uid), None)
        if pod is None and node:
            return node
        if pod and pod.node and (pod.status.phase != "Pending" or not follow):
            return pod.node
        if not follow or (pod and pod.finished):
            raise NotFoundError(f"pod {query.name} has not started{f': {pod.scheduled.message}' if pod else ''}")
        if pod is None:  # The controller may be about to send it.
            task = await client.workloads.task(query.namespace, query.name)
            if task is None or task.phase != "Pending":
                return await _node_once_started(client, query, task.node if task else "", follow=False)
        await anyio.sleep(_START_PAUSE_S)


class _Writer:
    """Writes bytes as they are, except that a terminal gets their control characters spelled out."""

    def __init__(self, label: str) -> None:
        self._label = label.encode()
        self._at_line_start = True
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if sys.stdout.isatty() else None

    def write(self, data: bytes) -> None:
        if self._label and data:
            lines = data.replace(b"\n", b"\n" + self._label)
            lines = self._label * self._at_line_start + lines
            self._at_line_start = data.endswith(b"\n")
            data = lines.removesuffix(self._label) if self._at_line_start else lines
        if self._decoder:
            parts = _HARMLESS.split(self._decoder.decode(data))
            data = "".join(part if place % 2 else printable(part) for place, part in enumerate(parts)).encode()
        click.echo(data, nl=False)

    def close(self) -> None:
        if not self._at_line_start:
            click.echo(b"")
