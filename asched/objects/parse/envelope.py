"""A message on an inbox: a manifest, a watch event, a list of either, or a node's report."""

import re
from contextlib import suppress
from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, field

from asched.objects import limits
from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_choice, check_name, check_namespace
from asched.objects.nesting import seems_deeper
from asched.objects.parse import tenancy
from asched.objects.parse.kinds import Kind, find_kind, kind_of
from asched.objects.parse.node import NodeManifest
from asched.objects.parse.patches import parse_cancel, parse_patch
from asched.objects.parse.plugin_inputs import PluginInputs
from asched.objects.parse.pod import PHASES
from asched.objects.parse.schema import Manifest, Schema, read, too_deep
from asched.objects.patches import EvictionRequest
from asched.objects.reports import SEQUENCE_ANNOTATION, NodeReport, PodReport, Release, Spare

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ABSENT = Raw()
_NULL = Raw(b"null")
EVENT_TYPES = ("ADDED", "MODIFIED", "DELETED")
REQUEST_TYPES = ("PATCH", "EVICT")
REPORT_TYPES = ("STATUS", "RELEASED", "SPARED")
_TYPES = EVENT_TYPES + REQUEST_TYPES
_STATUS_FIELDS = ("allocatable", "capacity", "conditions", "images", "declaredFeatures")


class Refusal(Struct, frozen=True):
    """One item that was not accepted, and as much of its identity as could be read."""

    error: InvalidError
    object: dict[str, str]


class _Envelope(Schema):
    kind: str | None = None
    api_version: Any = None
    type: str | None = None
    object: Raw = _ABSENT
    items: list[Raw] | UnsetType | None = UNSET
    overwrite: bool | None = None


def parse_message(
    data: bytes, *, nodes: bool, inputs: PluginInputs | None = None, tenant: str = ""
) -> list[Object | Refusal]:
    """A result per item, in order. `nodes` says which of the two inboxes it came to, and `tenant` who sent it."""
    try:
        if tenant:
            check_namespace(tenant, "subject")
        data = _checked(data)
        envelope = read(data, _Envelope)
    except InvalidError as error:
        return [Refusal(error, {})]
    kind = envelope.kind or ""
    if not kind.endswith("List"):
        return [_parse_item(data, envelope, "", nodes, inputs, tenant)]
    if envelope.items is UNSET:
        return [Refusal(InvalidError("items", "is required"), _identify(data))]
    items = envelope.items or ()
    try:
        limits.check_count(items, limits.LIST_ITEMS, "items")
    except InvalidError as error:
        return [Refusal(error, {"kind": kind[:253]})]
    return [_parse_item(item, None, kind.removesuffix("List"), nodes, inputs, tenant) for item in items]


def _parse_item(
    item: bytes | Raw,
    envelope: _Envelope | None,
    listed_kind: str,
    nodes: bool,
    inputs: PluginInputs | None,
    tenant: str,
) -> Object | Refusal:
    try:
        envelope = envelope or read(item, _Envelope)
        event = "ADDED"
        overwrite = envelope.overwrite is not False
        if envelope.object:
            item = envelope.object
            event = envelope.type or ""
            envelope = read(item, _Envelope)
            check_choice(event, _TYPES, "type")
        elif envelope.type in _TYPES:
            raise InvalidError("object", "is required")
        kind = kind_of(envelope.kind or listed_kind, envelope.api_version)
        if tenant:
            tenancy.check_kind(kind)
        if (kind.name == "Node") != nodes:
            raise InvalidError("kind", f"a {kind.name} belongs on the {'pods' if nodes else 'nodes'} subject")
        if event == "DELETED":
            parsed: Object = kind.parse_deletion(item, tenant)
        elif event == "PATCH":
            parsed = parse_patch(kind, item, tenant, overwrite=overwrite)
        elif event == "EVICT":
            parsed = _parse_eviction(kind, item, tenant)
        else:
            parsed = _parse_manifest(kind, item, inputs, tenant)
        return tenancy.confined(parsed, tenant) if tenant else parsed
    except InvalidError as error:
        return Refusal(error, _identify(item, tenant, listed_kind))


def _parse_manifest(kind: Kind, item: bytes | Raw, inputs: PluginInputs | None, namespace: str) -> Object:
    try:
        return kind.parse(item, as_kubelet=True, inputs=inputs, namespace=namespace)
    except InvalidError:
        if kind.name == "Pod" and (cancel := parse_cancel(item, namespace)):
            return cancel
        raise


def _parse_eviction(kind: Kind, item: bytes | Raw, namespace: str) -> EvictionRequest:
    check_choice(kind.name, ("Pod",), "kind")
    manifest = read(item, _ReportedPod)
    manifest.metadata.namespace = manifest.metadata.namespace or namespace
    return EvictionRequest(*manifest.metadata.identity(namespaced=True), manifest.binding())


class _ReportedStatus(Schema):
    phase: str = ""
    reason: str = ""
    message: str = ""


class _ReportedNode(Schema):
    """Tells a field that is left out from one that is empty."""

    status: dict[str, Raw] = field(default_factory=dict)


class _ReportedPod(Manifest):
    status: _ReportedStatus = field(default_factory=_ReportedStatus)

    def binding(self) -> int:
        quoted = self.metadata.annotations.get(SEQUENCE_ANNOTATION) or 0
        if not (isinstance(quoted, str | int) and re.fullmatch(r"[0-9]{1,18}", str(quoted))):
            raise InvalidError(f"metadata.annotations[{SEQUENCE_ANNOTATION}]", f"{quote(quoted)} is not a sequence")
        return int(quoted)


def parse_report(data: bytes, node: str, inputs: PluginInputs | None = None) -> Object | Refusal:
    """`node` is the one in the subject: the report counts for no other."""
    item: bytes | Raw = b""
    try:
        check_name(node, "subject")
        envelope = read(_checked(data), _Envelope)
        item = envelope.object
        about = check_choice(envelope.type or "", REPORT_TYPES, "type")
        if not item:
            raise InvalidError("object", "is required")
        kinds = ("Pod", "Node") if about == "STATUS" else ("Pod",)
        if check_choice(read(item, _Envelope).kind or "", kinds, "object.kind") == "Node":
            return _node_report(item, node, inputs)
        return _pod_report(read(item, _ReportedPod), node, about)
    except InvalidError as error:
        return Refusal(error, _identify(item))


def _node_report(item: bytes | Raw, node: str, inputs: PluginInputs | None) -> NodeReport:
    manifest = read(item, NodeManifest)
    if manifest.metadata.name not in ("", node):
        raise InvalidError("metadata.name", f"{quote(manifest.metadata.name)} is not the node in the subject")
    manifest.metadata.name = node
    parsed = manifest.parse_as_kubelet()
    status = parsed.status if inputs is None else inputs.onto_status(parsed.status, item)
    given = read(item, _ReportedNode).status
    left_out = tuple(name for name in _STATUS_FIELDS if given.get(name, _NULL) == _NULL)
    return NodeReport(node, parsed.uid, status, parsed.labels, left_out)


def _pod_report(manifest: _ReportedPod, node: str, about: str) -> PodReport | Release | Spare:
    key, uid = manifest.metadata.identity(namespaced=True)
    status = manifest.status
    binding = manifest.binding()
    reason, message = status.reason[: limits.TEXT], status.message[: limits.TEXT]
    if about == "SPARED":
        return Spare(key, uid, node)
    if about == "STATUS":
        return PodReport(key, uid, node, check_choice(status.phase, PHASES, "status.phase"), reason, message, binding)
    if not binding:
        raise InvalidError(f"metadata.annotations[{SEQUENCE_ANNOTATION}]", "must quote the binding's sequence")
    return Release(key, uid, node, binding, message or reason)


def _checked(data: bytes) -> bytes:
    if len(data) > limits.MESSAGE_BYTES:
        raise InvalidError("", f"the message has {len(data)} bytes; the limit is {limits.MESSAGE_BYTES}")
    # If brackets inside strings hide depth from the quick look, the decoder's own guard holds.
    if seems_deeper(data, limits.NESTING) and seems_deeper(_STRING.sub(b"", data), limits.NESTING):
        raise too_deep()
    return data.removeprefix(b"\xef\xbb\xbf")


class _Identity(Schema):
    name: object = None
    namespace: object = None
    uid: object = None


class _Identified(Schema):
    kind: object = None
    metadata: _Identity = field(default_factory=_Identity)


def _identify(item: bytes | Raw, tenant: str = "", listed_kind: str = "") -> dict[str, str]:
    with suppress(InvalidError):
        found = read(item, _Identified)
        found.kind = found.kind or listed_kind or None
        fields = {"kind": found.kind} | {key: getattr(found.metadata, key) for key in ("namespace", "name", "uid")}
        if (kind := find_kind(found.kind, None)) and kind.namespaced:
            fields["namespace"] = fields["namespace"] or tenant or "default"
        return {key: value[:253] for key, value in fields.items() if isinstance(value, str)}
    return {}
