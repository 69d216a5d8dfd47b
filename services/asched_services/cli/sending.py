"""What `apply` and `delete` share: from files to an inbox, and back to the file of anything refused."""

from collections import Counter
from collections.abc import Collection, Sequence

import msgspec

from asched.bus.client import Client, PodView
from asched_services.cli import terminal
from asched_services.cli.inputs import expanded, listed
from asched_services.manifests import Document

_ASKED_BY_NAME = 16


async def expanded_live(client: Client, documents: Sequence[Document]) -> list[Document]:
    """DaemonSets get pods on the cluster's nodes as well."""
    has_daemons = any(document.kind == "DaemonSet" for document in documents)
    return expanded(documents, msgspec.to_builtins((await client.nodes()).items) if has_daemons else ())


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
    if len(keys) <= _ASKED_BY_NAME:
        scopes = [key.partition("/")[::2] for key in keys]
    else:
        namespaces = {key.partition("/")[0] for key in keys}
        scopes = [(each, "") for each in namespaces] if len(namespaces) <= _ASKED_BY_NAME else [("", "")]
    listings = [await client.pods(namespace=namespace, name=name, pending=pending) for namespace, name in scopes]
    return {pod.key: pod for listing in listings for pod in listing.items if pod.key in keys}


def tally(documents: Sequence[Document]) -> str:
    """Such as "2 Node, 10 Pod"."""
    kinds = Counter(each.kind for each in documents)
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) or "nothing"
