"""What `apply` and `delete` do for the workloads that the controller manages."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import anyio

from asched.bus.client import Client, RefusedError
from asched.objects.errors import InvalidError
from asched.workloads.fields import key_of, merged, name_of, text, uid_of
from asched.workloads.managed.definition import KINDS, MANAGED_LABEL, can_be_managed, define, idle_without_controller
from asched.workloads.managed.rows import Kind
from asched.workloads.schema import schema_of
from asched_services.cli import terminal
from asched_services.cli.inputs import listed, warn_of
from asched_services.cli.sending import find_pods
from asched_services.manifests import Document

KIND_NAMED: dict[str, Kind] = {
    **{f"{kind.lower()}{ending}": kind for kind in KINDS for ending in ("s", "")},
    "deploy": "Deployment",
    "ds": "DaemonSet",
}
_PAUSE_S = 0.05


def split_managed(documents: Sequence[Document], *, managed: bool) -> tuple[list[Document], list[Document]]:
    """Those for the scheduler, and those for the controller, which are valid."""
    if not managed:
        cause = "has no effect without --managed"
        jobs = [each for each in documents if each.kind == "Job" and can_be_managed(each.manifest)]
        warn_of([job.error(path, cause) for job in jobs for path in idle_without_controller(job.manifest)])
        return list(documents), []
    workloads = [_named(each) for each in documents if schema_of(each.manifest)]
    errors = []
    for document in workloads:
        try:
            _, ignored = define(document.manifest, "unknown")
        except InvalidError as error:
            errors.append(document.error(error.field, error.cause))
        else:
            warn_of([document.error(path, "has no effect on an agent") for path in ignored])
    if errors:
        raise terminal.BadInput(*listed(errors))
    rest = [each for each in documents if not schema_of(each.manifest)]
    cause = "is no workload, so no node gets its command; put it in a Job"
    pods = (each for each in rest if each.kind == "Pod")
    warn_of([pod.error("", cause) for pod in pods if text(pod.object, "spec", "containers", 0, "command", 0)])
    return rest, workloads


async def hand_over(client: Client, documents: Sequence[Document], *, wait_s: float) -> dict[str, None]:
    """With a time to wait, returns the keys of their unfinished pods, once the scheduler has them."""
    keys: dict[str, None] = {}
    for document in documents:
        try:
            workload = (await client.workloads.apply(document.manifest)).workload
        except ValueError as error:
            raise terminal.BadInput(str(document.error("", str(error)))) from None
        if text(document.manifest, "metadata", "generateName"):
            terminal.say(f"Named a {workload.kind} {workload.metadata.namespace}/{workload.metadata.name}.")
        tasks = await client.workloads.tasks(workload) if wait_s else []
        keys |= {f"{task.namespace}/{task.name}": None for task in tasks if task.phase in ("Pending", "Running")}
    with anyio.move_on_after(wait_s):
        while keys and len(await find_pods(client, keys)) < len(keys):
            await anyio.sleep(_PAUSE_S)
    return keys


async def delete_from_files(client: Client, documents: Sequence[Document]) -> list[Document]:
    """Deletes the workloads that are managed, and returns the other documents."""
    if client.tenant or not any(can_be_managed(each.manifest) for each in documents):
        return list(documents)
    if not await _has_controller(client):
        return list(documents)
    rest = []
    for each in documents:
        _, namespace, name = key_of(each.manifest)
        kind = KIND_NAMED.get(each.kind.lower()) if name and can_be_managed(each.manifest) else None
        if kind and await client.workloads.delete(kind, namespace, name, uid=uid_of(each.manifest)):
            terminal.say(f"{_title(kind, name)} deleted")
        else:
            rest.append(each)
    return rest


def names_workloads(words: Sequence[str]) -> bool:
    return bool(words) and words[0].partition("/")[0].lower() in KIND_NAMED


async def delete_named(
    client: Client, words: Sequence[str], namespace: str, selector: str, *, everything: bool, wait: bool
) -> list[str]:
    """`words` is TYPE NAME... or TYPE/NAME.... Returns the titles of those that are not there."""
    spelled, _, first = words[0].partition("/")
    kind = KIND_NAMED[spelled.lower()]
    names = [word.removeprefix(f"{spelled}/") for word in (words if first else words[1:])]
    if bool(names) == bool(selector or everything):
        raise terminal.BadInput("give names, or else a selector or --all")
    found = await client.workloads.find(kind, namespace=namespace, labels=selector)
    chosen = [each.metadata for each in found if not names or each.metadata.name in names]
    for each in chosen:
        await client.workloads.delete(kind, namespace, each.name, uid=each.uid)
        terminal.say(f"{_title(kind, each.name)} deleted")
    uids = {each.uid for each in chosen}
    while wait and any(each.metadata.uid in uids for each in await client.workloads.find(kind, namespace=namespace)):
        await anyio.sleep(4 * _PAUSE_S)
    return [_title(kind, name) for name in names if name not in {each.name for each in chosen}]


def _title(kind: str, name: str) -> str:
    return f"{kind.lower()}/{name}"


def _named(document: Document) -> Document:
    stem = text(document.manifest, "metadata", "generateName")
    if name_of(document.manifest) or not stem:
        return document
    name = f"{stem[:58]}{secrets.token_hex(3)[:5]}"
    return replace(document, manifest=merged(document.manifest, {"metadata": {"name": name}}))


async def _has_controller(client: Client) -> bool:
    """A cluster need not run one, and a role need not allow asking it. Managed pods show that one is only away."""
    with suppress(RefusedError):
        if await client.workloads.is_served():
            return True
    return bool((await client.pods(labels=MANAGED_LABEL)).items)
