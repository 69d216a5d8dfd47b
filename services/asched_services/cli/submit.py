"""`asched submit`."""

import math
import re
import uuid
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import click

from asched.bus.client import Client, NotFoundError, UnavailableError, WorkloadView
from asched.bus.queries import QUEUED
from asched.bus.signal import clock
from asched.objects.devices import FRACTION_ANNOTATION
from asched.objects.errors import InvalidError
from asched.objects.parse.gangs import KUEUE_COUNT, KUEUE_LABEL
from asched.objects.queues import QUEUE_LABEL
from asched.workloads.fields import Manifest
from asched.workloads.managed.definition import INDEXES_ANNOTATION, define
from asched.workloads.managed.indexes import parse_indexes
from asched.workloads.managed.workload import DELETED
from asched_services.agent.machine import GPU
from asched_services.cli import terminal
from asched_services.cli.connection import Seconds
from asched_services.cli.live import Live, live_options
from asched_services.cli.pairs import pairs_option

_MOST_AT_ONCE = 10_000
_LONGEST_S = 2**31 - 1
_QUIET_S = 3
"""How long a Job may have no running task before `--wait` says why."""
_SHOWN_FAILURES = 10
_OPTIONS_BY_FIELD = {
    "metadata.name": "--name",
    "metadata.namespace": "--namespace",
    "[cpu]": "--cpu",
    "[memory]": "--memory",
    "queue]": "--queue",
    ".env[": "--env",
    ".image": "--image",
    "nodeSelector": "--on",
}


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND [ARGUMENT]...", nargs=-1)
@click.option("--name", help="The Job's.  [default: the program's, with a random ending]")
@click.option("-n", "--namespace", default="default")
@click.option("--cpu", default="100m", show_default=True, metavar="QUANTITY", help="The cores that each task holds.")
@click.option("--memory", default="64Mi", show_default=True, metavar="QUANTITY")
@click.option("--gpus", default="0", metavar="N", help="Whole GPUs, or a fraction of one such as 0.25.")
@click.option("--queue", help="[default: that of the namespace]")
@click.option(
    "--time", type=Seconds(0, _LONGEST_S, min_open=True), metavar="TIME", help="Each task's limit, such as 1h."
)
@click.option("--retries", type=click.IntRange(0, 10_000), default=0, metavar="N", help="Of each task that fails.")
@click.option("--array", metavar="INDEXES", help="A task for each, such as 0-99 or 1,5-9. With %10, ten at a time.")
@click.option("--gang", type=click.IntRange(1, _MOST_AT_ONCE), metavar="N", help="So many tasks, all or none.")
@click.option("--image", help="Run in this image, where the node has a container engine.")
@click.option("--workdir", metavar="DIR", help="[default: that of the image, or of the agent]")
@pairs_option("--env", "A variable of each task.")
@pairs_option("--on", "Only on nodes with this label.")
@click.option("--wait", is_flag=True, help="Wait for the end, and exit with 0 only if every task succeeded.")
@live_options
def command(words: tuple[str, ...], wait: bool, live: Live, **options: Any) -> None:
    """Run a command somewhere in the fleet, as a managed Job, and print the Job's name.

    No shell reads the command. For one, say so: asched submit -- sh -c 'echo $JOB_COMPLETION_INDEX'
    """
    if not (words or options["image"]):
        raise click.UsageError("Give a command after --, or an --image.")
    if options["array"] is not None and options["gang"]:
        raise click.UsageError("Give --array or --gang, not both.")
    manifest = _job(words, options)
    try:
        define(manifest, manifest["metadata"]["uid"])
    except InvalidError as error:
        option = next((name for part, name in _OPTIONS_BY_FIELD.items() if part in error.field), "COMMAND")
        raise click.BadParameter(error.cause, param_hint=option) from None
    except UnicodeEncodeError:
        raise terminal.BadInput("the command and its options must be valid UTF-8") from None

    async def work(client: Client) -> None:
        job = (await client.workloads.apply(manifest)).workload
        terminal.say(job.metadata.name)
        if wait:
            await _tell_end(client, await _wait(client, job))

    try:
        live.run(work)
    except KeyboardInterrupt:
        name = f"{manifest['metadata']['name']} -n {options['namespace']}".removesuffix(" -n default")
        raise terminal.Failed(f"interrupted; the Job goes on, and `asched delete job {name}` cancels it") from None


def _job(words: tuple[str, ...], options: dict[str, Any]) -> Manifest:
    uid = str(uuid.uuid4())  # With a uid, a repeat of the request is harmless, and a name that is taken is refused.
    program = PurePath(words[0] if words else options["image"].partition(":")[0]).name
    stem = re.sub(r"[^a-z0-9]+", "-", program.lower())[:40].strip("-") or "job"
    name = f"{stem}-{uid[:5]}" if options["name"] is None else options["name"]
    metadata: Manifest = {"name": name, "namespace": options["namespace"], "uid": uid}
    template = _template(words, options)
    size = options["gang"] or 1
    spec = {"completionMode": "Indexed", "completions": size, "parallelism": size, "backoffLimit": options["retries"]}
    if options["gang"]:
        template["metadata"]["labels"][KUEUE_LABEL] = f"{name[:50]}-{uid[:8]}"
        template["metadata"]["annotations"][KUEUE_COUNT] = str(size)
    if options["array"] is not None:
        indexes, count, at_once = _array(options["array"])
        metadata["annotations"] = {INDEXES_ANNOTATION: indexes}
        spec |= {"completions": count, "parallelism": at_once, "backoffLimitPerIndex": spec.pop("backoffLimit")}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | {"template": template}}


def _template(words: tuple[str, ...], options: dict[str, Any]) -> Manifest:
    whole, fraction = _gpus(options["gpus"])
    gpus = {GPU: str(whole)} if whole else {}
    container = {
        "name": "task",
        "image": options["image"],
        "command": list(words),
        "workingDir": options["workdir"],
        "env": [{"name": name, "value": value} for name, value in options["env"].items()],
        "resources": {"requests": {"cpu": options["cpu"], "memory": options["memory"]} | gpus, "limits": gpus},
    }
    metadata = {
        "labels": {} if options["queue"] is None else {QUEUE_LABEL: options["queue"]},
        "annotations": {FRACTION_ANNOTATION: fraction} if fraction else {},
    }
    spec = {
        "schedulerName": "asched-batch",
        "restartPolicy": "Never",
        "activeDeadlineSeconds": options["time"] and math.ceil(options["time"]),
        "nodeSelector": options["on"],
        "containers": [container],
    }
    return {"metadata": metadata, "spec": spec}


def _gpus(text: str) -> tuple[int, str]:
    """A number of whole GPUs, or a fraction."""
    if re.fullmatch(r"[0-9]{1,4}(\.0*)?", text):
        return int(Decimal(text)), ""
    if re.fullmatch(r"0?\.[0-9]{1,3}0*", text):
        return 0, str(Decimal(text).normalize()) if Decimal(text) else ""
    cause = f"{text!a} is neither a whole number nor a fraction below 1 in thousandths, such as 0.25"
    raise click.BadParameter(cause, param_hint="--gpus")


def _array(text: str) -> tuple[str, int, int]:
    """The indexes, their number, and how many run at a time."""
    indexes, percent, at_once = text.partition("%")
    if percent and not re.fullmatch(r"[1-9][0-9]{0,8}", at_once):
        raise click.BadParameter(f"{at_once!a} after % is not a number of tasks", param_hint="--array")
    try:
        count = len(parse_indexes(indexes, ""))
    except InvalidError as error:
        raise click.BadParameter(error.cause, param_hint="--array") from None
    return indexes, count, min(count, int(at_once or _MOST_AT_ONCE))


async def _wait(client: Client, job: WorkloadView) -> WorkloadView:
    """It outwaits any outage."""
    told = ""
    moved_at = clock()
    with terminal.progress(job.metadata.name, job.spec.completions) as advance:
        while not job.end:
            before = job.status
            hindrance = ""
            try:
                job = await client.workloads.poll(job)
                if job.status.ready or job.status != before:
                    moved_at = clock()
                elif clock() >= moved_at + _QUIET_S:
                    moved_at = clock()
                    hindrance = await _hindrance(client, job)
            except UnavailableError as error:
                hindrance = str(error)
            except NotFoundError as error:
                raise terminal.Failed(str(error)) from None
            if hindrance and hindrance != told:
                terminal.note(f"Waiting: {(told := hindrance)}")
            advance(job.status.succeeded or 0)
    return job


async def _hindrance(client: Client, job: WorkloadView) -> str:
    labels = f"batch.kubernetes.io/controller-uid={job.metadata.uid}"
    for pod in (await client.pods(namespace=job.metadata.namespace, labels=labels, phase="Pending")).items:
        if pod.node:
            return f"{pod.node} has not started {pod.metadata.name}. It may be pulling the image, or have no agent"
        if pod.scheduled.reason != QUEUED:
            return pod.scheduled.message
    return ""


async def _tell_end(client: Client, job: WorkloadView) -> None:
    assert job.end
    total = terminal.counted(job.spec.completions or 0, "task")
    summary = f"{job.metadata.name}: {job.status.succeeded or 0:,} of {total} succeeded"
    if job.end.type == "Complete":
        terminal.note(f"{summary}.")
        return
    failed = [task for task in await client.workloads.tasks(job) if task.phase == "Failed" and not task.replaced]
    # A deleted task was only stopped because of another, so it comes last.
    failed.sort(key=lambda task: (task.reason == DELETED, task.index or 0))
    lines = [f"{task.name} on {task.node or 'no node'}: {task.reason}: {task.message}" for task in failed]
    raise terminal.Failed(f"{summary} ({job.end.reason})", *terminal.first_lines(lines, _SHOWN_FAILURES))
