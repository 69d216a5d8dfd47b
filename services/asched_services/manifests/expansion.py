"""Expands the workloads among documents, so that an error in a pod names its workload's file and line."""

from collections.abc import Callable, Iterable, Sequence

from asched.workloads import expansion
from asched_services.manifests.document import Document, InputError, Manifest


def expand(
    documents: Sequence[Document],
    nodes: Iterable[Manifest] = (),
    *,
    warn: Callable[[InputError], object] = lambda warning: None,
) -> list[Document]:
    """DaemonSets get pods on `nodes` as well as on the nodes among the documents. Raises InputError."""
    results = expansion.expand(documents, nodes, lambda document, cause: warn(document.error("", cause)))
    return [origin if each is origin.manifest else Document(each, origin.source, origin) for origin, each in results]
