"""Keeps the questions of a tenant, and the answers to them, within its namespace."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from asched.bus import queries
from asched.objects.parse import KINDS, tenancy
from asched.objects.pod import Pod
from asched.state.state import State
from asched_services.queries.server import Handler

_KEY = re.compile(rb"(?<![\w./-])(?P<namespace>[a-z0-9-]++)/[a-z0-9.-]*[a-z0-9]")
_HIDDEN = b"(another namespace)"


def with_tenants(handlers: Mapping[str, Handler]) -> dict[str, Handler]:
    """The handlers, and again under the tenants' subjects those whose topics tenants may ask about."""
    shared = {topic: each for topic, each in handlers.items() if topic.partition(".")[0] in queries.TENANT_TOPICS}
    return {**handlers, **{f"{queries.TENANT}*.{topic}": each for topic, each in shared.items()}}


def namespace_for(tenant: str, asked: str, field: str = "namespace") -> str:
    """The namespace that a query covers."""
    if tenant and asked:
        tenancy.check_namespace_is(tenant, asked, field)
    return tenant or asked


def key_for(tenant: str, pod: str) -> str:
    """Of a pod that a query names, with or without its namespace."""
    namespace, _, name = pod.rpartition("/")
    return f"{namespace_for(tenant, namespace, 'pod') or 'default'}/{name}"


def shown_to_tenant(pod: Pod) -> Pod:
    """Its preemptor may be another tenant's pod, whose uid that tenant chose."""
    return replace(pod, preemptor="") if pod.preemptor else pod


def redacted(report: bytes, tenant: str, state: State) -> bytes:
    """The JSON without the names of other namespaces' objects.

    It goes by the text, so that it holds for whatever a plugin says, a user's own included.
    """
    held: list[Mapping[str, object]] = [state.pods]
    held += [state.catalog.of_kind(name) for name, kind in KINDS.items() if kind.namespaced]

    def hide(match: re.Match[bytes]) -> bytes:
        key = match[0].decode()
        is_foreign = match["namespace"].decode() != tenant and any(key in objects for objects in held)
        return _HIDDEN if is_foreign else match[0]

    return _KEY.sub(hide, report)
