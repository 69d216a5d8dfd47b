"""`asched delete`."""

from collections.abc import Mapping
from contextlib import suppress

import click

from asched.bus.client import Client, NotFoundError, PodView
from asched.objects.errors import InvalidError
from asched.objects.parse import KINDS, parse_deletion
from asched.workloads.purpose import Purpose
from asched_services.cli import managed, terminal
from asched_services.cli.inputs import files_option, read_manifests
from asched_services.cli.live import Live, live_options
from asched_services.cli.namespaces import in_namespace, namespace_option
from asched_services.cli.sending import expanded_live, find_pods, send, tally
from asched_services.cli.targets import NODE, POD, Targets, all_option, check_taken, parse_targets, selector_option
from asched_services.manifests import Document


@click.command()
@click.argument("words", nargs=-1, metavar="[TYPE NAME...]")
@files_option(required=False)
@namespace_option
@selector_option
@all_option
@click.option("--now", is_flag=True, help="Free the room of named pods at once, with no report from their nodes.")
@click.option("--wait", is_flag=True, help="Wait until named pods have ended. With -f, print what became of each pod.")
@click.option("--ignore-not-found", is_flag=True, help="Pass over a name that is not there.")
@live_options
def command(
    words: tuple[str, ...],
    files: tuple[str, ...],
    namespace: str,
    selector: str,
    everything: bool,
    now: bool,
    wait: bool,
    ignore_not_found: bool,
    live: Live,
) -> None:
    """Delete objects by name, by label, or from files.

    A pod that is named or selected stops gently: it holds its room until its node reports the end. What is in files
    goes at once, with the pods that its workloads stand for. There an object needs only `kind` and `metadata`.

    \b
    asched delete pod web-0
    asched delete -l job=train --now
    asched delete job sweep
    asched delete node edge-7
    asched delete queue vision
    asched delete -f manifests/
    """
    if files:
        if selector or everything:
            raise click.UsageError("Give files, or a selector or --all, not both.")
        _delete_files((*files, *words), namespace, wait, live)  # The shell puts the rest of a pattern's files there.
        return
    if everything and not words:
        raise click.UsageError("--all needs a type, such as pods.")
    if not (words or selector):
        raise click.UsageError("Give a type and names, a selector with -l, or files with -f.")
    if managed.names_workloads(words):
        absent = live.run(
            lambda client: managed.delete_named(
                client, words, namespace or "default", selector, everything=everything, wait=wait
            )
        )
        if absent and not ignore_not_found:
            raise terminal.Failed(*(f"{title} not found among the managed workloads" for title in absent))
        return
    targets = parse_targets(words, KINDS.values(), namespace or "default", selector, everything=everything, implied=POD)
    if selector and targets.kind not in (POD, NODE):
        raise click.UsageError("Only pods and nodes can be selected by label.")

    async def work(client: Client) -> None:
        if targets.kind is POD and not now:
            pods = await targets.pods(client)
            await _cancel(client, targets, pods, wait=wait)
            found = [pod.key for pod in pods]
        else:
            found = []
            for each in (targets._replace(kind=kind) for kind in KINDS.values() if kind.name == targets.kind.name):
                uids = await _find(client, each)
                await _remove(client, each, uids)
                found += uids
        if not (ignore_not_found and targets.keys):
            targets.require(set(found))

    live.run(work)


async def _find(client: Client, targets: Targets) -> dict[str, str]:
    """The uid of each that exists, by key. With it, an object that takes the name meanwhile is not deleted."""
    if targets.kind is POD:
        return {each.key: each.metadata.uid for each in await targets.pods(client)}
    if targets.kind is NODE:
        return {each.key: each.metadata.uid for each in await targets.nodes(client)}
    listing = await client.objects(targets.kind.record.__name__)
    return {
        each.key: each.metadata.uid
        for each in listing.items
        if (each.key in targets.keys if targets.keys else each.metadata.namespace == targets.namespace)
    }


async def _remove(client: Client, targets: Targets, uids: Mapping[str, str]) -> None:
    receipt = await client.delete([targets.manifest(*each) for each in uids.items()], confirm=True)
    check_taken(receipt, list(map(targets.title, uids)))
    for key in uids:
        terminal.say(f"{targets.title(key)} deleted")


async def _cancel(client: Client, targets: Targets, pods: list[PodView], *, wait: bool) -> None:
    uids = {pod.key: pod.metadata.uid for pod in pods}
    check_taken(await client.cancel(pods, confirm=True), list(map(targets.title, uids)))
    left = {key: pod for key, pod in (await find_pods(client, uids)).items() if pod.metadata.uid == uids[key]}
    for key in uids:
        terminal.say(f"{targets.title(key)} {f'is stopping on {left[key].node}' if key in left else 'deleted'}")
    if wait:
        for key, pod in left.items():
            with suppress(NotFoundError):
                await client.wait(pod)
            await _remove(client, targets, {key: uids[key]})
    elif left:
        terminal.note("A pod holds its room until its node reports the end. --now frees the room at once.")


def _delete_files(files: tuple[str, ...], namespace: str, wait: bool, live: Live) -> None:
    read = in_namespace(read_manifests(files, deleting=True), namespace)

    async def work(client: Client) -> None:
        if not (unmanaged := await managed.delete_from_files(client, read)) and read:
            return
        documents = (await expanded_live(client, unmanaged, Purpose.DELETE)).documents
        documents.sort(key=lambda document: document.kind != "Pod")  # Or some would react to what goes before them.
        named = [(document.kind, _key(document)) for document in documents]
        keys = dict.fromkeys(key for kind, key in named if kind == "Pod" and wait)
        before = await find_pods(client, keys)
        await send(client, documents, delete=True)
        terminal.say(f"Deleted {tally(documents)}.")
        if keys:
            after = await find_pods(client, keys)
            terminal.table(("POD", "OUTCOME"), [(key, _outcome(before.get(key), after.get(key))) for key in keys])

    live.run(work)


def _key(document: Document) -> str:
    try:
        return parse_deletion(document.kind, document.object).key
    except InvalidError as error:
        raise terminal.BadInput(str(document.error(error.field, error.cause))) from None


def _outcome(before: PodView | None, after: PodView | None) -> str:
    if after:
        return f"kept: its uid is {after.metadata.uid}"
    if before is None:
        return "not found"
    return f"deleted from {before.node}" if before.node else "deleted"
