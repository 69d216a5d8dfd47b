"""`asched delete`."""

import click

from asched.bus.client import Client, PodView
from asched.objects.errors import InvalidError
from asched.objects.parse import parse_deletion
from asched.workloads.purpose import Purpose
from asched_services.cli import terminal
from asched_services.cli.inputs import files_option, read_manifests
from asched_services.cli.live import Live, live_options
from asched_services.cli.namespaces import in_namespace, namespace_option
from asched_services.cli.sending import expanded_live, find_pods, send, tally
from asched_services.manifests import Document


@click.command()
@files_option()
@click.option("--wait", is_flag=True, help="Print what became of each pod.")
@namespace_option
@live_options
def command(files: tuple[str, ...], wait: bool, namespace: str, live: Live) -> None:
    """Delete the objects in files, and the pods that their workloads stand for.

    An object needs only `kind` and `metadata`. With a uid, it goes only if it still has that uid.
    """
    read = in_namespace(read_manifests(files, deleting=True), namespace)

    async def work(client: Client) -> None:
        documents = (await expanded_live(client, read, Purpose.DELETE)).documents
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
