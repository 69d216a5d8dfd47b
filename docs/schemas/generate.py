"""Writes the JSON Schemas beside this file, from the structs that asched reads and writes its messages with."""

import json
from pathlib import Path

import msgspec

from asched.bus import messages, queries, sharing, summary, workloads
from asched.explain.report import Report
from asched.objects.parse import KINDS
from asched.objects.parse.envelope import REPORT_TYPES, _ReportedPod
from asched.objects.parse.patches import NodePatchManifest, PodPatchManifest
from asched.objects.parse.schema import Manifest
from asched.workloads.managed.status import TaskView, WorkloadView

FOLDER = Path(__file__).parent
DIALECT = "https://json-schema.org/draft/2020-12/schema"

MESSAGES = {
    "binding": messages.Binding,
    "eviction": messages.Eviction,
    "event": messages.Event,
    "rejection": messages.Rejection,
    "query-pods": queries.PodQuery,
    "query-nodes": queries.NodeQuery,
    "query-objects": queries.ObjectQuery,
    "query-queues": queries.ListQuery,
    "query-gangs": sharing.GangQuery,
    "query-fate": queries.FateQuery,
    "query-status": queries.Request,
    "query-explain": queries.ExplainQuery,
    "reply-pods": queries.List[queries.PodView] | queries.Status,
    "reply-nodes": queries.List[queries.NodeView] | queries.Status,
    "reply-objects": queries.List[queries.ObjectView] | queries.Status,
    "reply-queues": queries.List[sharing.QueueView] | queries.Status,
    "reply-gangs": queries.List[sharing.GangView] | queries.Status,
    "reply-fate": queries.Fate | queries.Status,
    "reply-status": summary.Summary | queries.Status,
    "reply-explain": queries.Explanation[Report] | queries.Status,
    "workloads-apply": workloads.Apply,
    "workloads-applied": workloads.Applied | queries.Status,
    "workloads-selection": workloads.Selection,
    "workloads-list": workloads.Page[WorkloadView] | queries.Status,
    "workloads-tasks": workloads.Page[TaskView] | queries.Status,
    "workloads-starting": workloads.Starting,
    "workloads-assignment": workloads.Assignment | queries.Status,
    "workloads-output-query": workloads.OutputQuery,
    "workloads-output": workloads.Output | queries.Status,
}


def _having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def _of_kind(*kinds):
    return _having(kind={"enum": list(kinds)})


def _inbox(entries, patch_schema):
    """A manifest, a watch event, a request, or a list of those."""
    kinds = [entry.name for entry in entries]
    schemas = [Manifest, patch_schema, *(each.schema for each in entries)]
    (identity, patch, *bodies), definitions = msgspec.json.schema_components(schemas)
    named = _having(metadata={"required": ["name"]})
    by_kind = [{"if": _of_kind(kind), "then": body} for kind, body in zip(kinds, bodies, strict=True)]
    # In a list that names their kind, items need not.
    definitions["Object"] = {"properties": {"kind": {"enum": kinds}}, "allOf": [identity, named]}
    definitions["WholeObject"] = {"$ref": "#/$defs/Object", "allOf": by_kind}
    overwrite = {"properties": {"overwrite": {"type": "boolean"}}}
    definitions["Item"] = {
        "anyOf": [
            {"$ref": "#/$defs/WholeObject"},
            _having(type={"enum": ["ADDED", "MODIFIED"]}, object={"$ref": "#/$defs/WholeObject"}),
            _having(type={"const": "DELETED"}, object={"$ref": "#/$defs/Object"}),
            _having(type={"const": "PATCH"}, object=patch) | {"allOf": [overwrite]},
        ]
    }
    if "Pod" in kinds:
        pod = {"$ref": "#/$defs/Object", "properties": {"kind": {"const": "Pod"}}}
        definitions["Item"]["anyOf"].append(_having(type={"const": "EVICT"}, object=pod))
    item = {"$ref": "#/$defs/Item"}
    with_kind = item | {"anyOf": [_of_kind(*kinds), _having(object=_of_kind(*kinds))]}
    lists = [
        _having(kind={"const": "List"}, items={"type": "array", "items": with_kind}),
        _having(kind={"enum": [f"{kind}List" for kind in kinds]}, items={"type": "array", "items": item}),
    ]
    return {"anyOf": [with_kind, *lists], "$defs": definitions}


def _report():
    (node, pod), definitions = msgspec.json.schema_components([KINDS["Node"].schema, _ReportedPod])
    choices = [
        _having(type={"const": "STATUS"}, object=node | _of_kind("Node")),
        _having(type={"enum": list(REPORT_TYPES)}, object=pod | _of_kind("Pod")),
    ]
    return {"anyOf": choices, "$defs": definitions}


def files():
    """The text of each, by name."""
    schemas = {name: msgspec.json.schema(struct) for name, struct in MESSAGES.items()}
    schemas["pods"] = _inbox([kind for kind in KINDS.values() if kind.name != "Node"], PodPatchManifest)
    schemas["nodes"] = _inbox([KINDS["Node"]], NodePatchManifest)
    schemas["report"] = _report()
    return {f"{name}.json": json.dumps({"$schema": DIALECT} | each, indent=2) + "\n" for name, each in schemas.items()}


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
