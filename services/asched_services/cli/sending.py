"""What `apply` and `delete` share: from files to an inbox, and back to the file of anything refused."""

from collections import Counter
from collections.abc import Collection, Sequence

import msgspec

from asched.bus.client import Client, PodView
from asched.workloads.purpose import Purpose
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, listed
from asched_services.manifests import Document, Expanded

_ASKED_BY_NAME = 16


async def expanded_live(client: Client, documents: Sequence[Document], purpose: Purpose) -> Expanded:
    """DaemonSets get pods on the cluster's nodes as well."""
    has_daemons = any(document.kind == "DaemonSet" for document in documents)
    return expanded(documents, purpose, nodes=msgspec.to_builtins((await client.nodes()).items) if has_daemons else ())


async def send(client: Client, documents: Sequence[Document], *, delete: bool = False) -> None:
    """Returns once the documents have taken effect."""
    call = client.delete if delete else client.apply
    with terminal.progress("Sending", len(documents)) as advance:
        receipt = await call([document.manifest for document in documents], confirm=True, progress=advance)
    if refused := sorted(receipt.rejections.items()):
        lines = listed([documents[index].error(each.field, each.error) for index, each in refused])
        raise terminal.BadInput(*lines, f"asched rejected {len(refused):,} of {len(documents):,} and took the rest")


async def find_pods(client: Client, keys: Collection[str], *, pending: bool | None = None) -> dict[str, PodView]:
    """The pods that exist, by key."""
    if len(keys) > _ASKED_BY_NAME:
        pods = await pods_in(client, {key.partition("/")[0] for key in keys}, pending=pending)
    else:
        scopes = (key.partition("/") for key in keys)
        listings = [await client.pods(namespace=namespace, name=name, pending=pending) for namespace, _, name in scopes]
        pods = [pod for listing in listings for pod in listing.items]
    return {pod.key: pod for pod in pods if pod.key in keys}


async def pods_in(client: Client, namespaces: Collection[str], *, pending: bool | None = None) -> list[PodView]:
    """If the namespaces are many, the pods of the others come too."""
    scopes = namespaces if len(namespaces) <= _ASKED_BY_NAME else [""]
    listings = [await client.pods(namespace=namespace, pending=pending) for namespace in scopes]
    return [pod for listing in listings for pod in listing.items]


def tally(documents: Sequence[Document]) -> str:
    """Such as "2 Node, 10 Pod"."""
    kinds = Counter(each.kind for each in documents)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) or "nothing"
