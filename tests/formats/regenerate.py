"""Writes the sample of the current format: `python -m tests.formats.regenerate`.

Once a format is released, its sample never changes: every later release must still open it.
"""

import json
from base64 import b64encode
from pathlib import Path

import anyio
from msgspec import Struct, structs

from asched.bus.checkpoints import Checkpoint
from asched.bus.formats import VERSION, encode
from asched.objects.parse import Refusal, parse_message, parse_report
from asched.objects.patches import Cancel, EvictionRequest, PodPatch
from asched.objects.pod import Assignment, Failure, Shape
from asched.state.fates import Refused
from asched.state.records import (
    BINDER,
    INTAKE,
    NODES,
    Adopt,
    Bind,
    Entry,
    Evict,
    Expire,
    Liveness,
    NodeChange,
    Outcome,
    Preempt,
    Renumber,
    SilenceConfirmed,
    Sweep,
)
from asched.state.state import State
from tests.support import manifests as m
from tests.support import sharing
from tests.support.outside import deleted

FOLDER = Path(__file__).parent
START = 1_700_000_000.0
CHECKPOINT_AT = 6
WEB = {"app": "web"}


def sent(*manifests):
    items = [parse_message(json.dumps(each).encode(), nodes=each.get("kind") == "Node")[0] for each in manifests]
    assert not any(isinstance(each, Refusal) for each in items), items
    return items


def reported(node, manifest, kind="STATUS"):
    return parse_report(json.dumps({"type": kind, "object": manifest}).encode(), node)


def pod(name, **more):
    return m.pod(name, uid=f"uid-{name}", **more)


def bind(name, node, **more):
    return Bind(f"default/{name}", f"uid-{name}", node, **more)


def entries():
    group = {"selector": {"matchLabels": WEB}}
    objects = sent(
        m.manifest("Namespace", "default", labels={"team": "a"}),
        m.service("web", WEB),
        m.manifest("ReplicationController", "web", spec={"selector": WEB}),
        m.manifest("ReplicaSet", "web", spec=group),
        m.manifest("StatefulSet", "web", spec=group),
        m.priority_class("urgent", 100),
        m.manifest("RuntimeClass", "sandbox", handler="runsc", overhead={"podFixed": {"cpu": "10m"}}),
        m.budget("web", WEB, allowed=1),
        m.storage_class("local"),
        m.volume("disk", storage_class="local", nodes=["a"]),
        m.claim("data", storage_class="local"),
        m.manifest("CSINode", "a", spec={"drivers": [{"name": "csi.example.com", "allocatable": {"count": 8}}]}),
        m.csi_driver(),
        m.capacity("a", storage_class="local", size="1Gi", labels={m.HOSTNAME: "a"}),
        m.attachment("disk-a", volume="disk", node="a"),
        sharing.queue("team", parent="default", weight=2, quota={"cpu": "1"}, limit={"cpu": "2"}, namespaces=["ml"]),
        sharing.group("train", 1, annotations={sharing.PREFERRED_TOPOLOGY: m.ZONE}, minResources={"cpu": "1"}),
        sharing.group("train", 1) | {"apiVersion": "scheduling.k8s.io/v1beta1"},
        sharing.group("train", 1) | {"apiVersion": "scheduling.volcano.sh/v1beta1"},
    )
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": m.ZONE, "operator": "In", "values": ["east"]}]}]}
    web = pod(
        "web",
        cpu="1",
        memory="1Gi",
        labels=WEB,
        host_port=80,
        claims=["data"],
        metadata={"annotations": {"asched.io/payload": "serve"}},
        runtimeClassName="sandbox",
        activeDeadlineSeconds=2,
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        topologySpreadConstraints=[m.spread(WEB)],
        affinity=m.anti_affinity(m.pod_term(WEB))
        | {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": in_zone}},
    )
    plain = ("released", "victim", "stranded", "gone", "late")
    member = pod("done", labels={sharing.GROUP_LABEL: "train"})
    pods = sent(web, pod("urgent", cpu="3", priorityClassName="urgent"), member, *map(pod, plain))
    binds = [bind("web", "a", assigned=(Assignment("default/data", "disk"),)), bind("stranded", "b")]
    binds += [bind(name, "a") for name in ("done", "released", "victim")]
    failure = Failure("Unschedulable", "no room", ("NodeResourcesFit",), crowded=True)
    preemption = Preempt("default/urgent", "uid-urgent", failure, "a", (("default/victim", "uid-victim"),))
    reports = [
        reported("a", m.node("a", images={"app:1": m.MB})),
        reported("a", pod("done", status={"phase": "Succeeded"})),
        reported("a", pod("released", metadata={"annotations": {"asched.io/sequence": "4"}}), "RELEASED"),
        reported("a", pod("web"), "SPARED"),
        NodeChange.between(*sent(m.node("b", images={"old:1": m.MB}), m.node("b", images={"new:1": m.MB}))),
        Liveness("b", silent=True),
        SilenceConfirmed(),
    ]
    lost = Evict("default/stranded", "uid-stranded", "b", "node.kubernetes.io/unreachable", lost=True)
    requests = [
        PodPatch("default/late", "", {"tier": "a", "old": None}),
        Cancel("default/gone", ""),
        EvictionRequest("default/victim", "uid-victim", 5),
        Refused("default/wrong", "", "spec.containers", "is required", 2),
    ]
    timeline = [
        (
            NODES,
            sent(m.node("a", zone="east", taints=[m.taint("gpu", "PreferNoSchedule")]), m.node("b")),
            {"cursor": 2},
        ),
        (INTAKE, [*objects, *pods], {"skip": 20, "after_nodes": 2}),
        (BINDER, [Outcome("loan-1", 2, 2, [tuple(binds), (preemption,)], 2)], {}),
        (NODES, reports, {"cursor": 5}),
        (INTAKE, [*sent(deleted(pod("gone"))), *requests], {"cursor": 2, "after_nodes": 2}),
        (BINDER, [lost, Expire("default/victim", "uid-victim", "a"), Sweep(START, START)], {"cursor": 6, "noticed": 3}),
        (BINDER, [Outcome("loan-2", 6, 6, [(bind("late", "a"),)], 1)], {"cursor": 6, "noticed": 3}),
        (BINDER, [Adopt("default/late", "uid-late", "a", 8), Renumber(True, 6, 9)], {"cursor": 6, "noticed": 3}),
    ]
    return [
        Entry(writer, f"{writer}-1", START + seconds, records, **positions)
        for seconds, (writer, records, positions) in enumerate(timeline)
    ]


def by_name(value):
    """Stored forms go by position, so this is what shows a field that has moved."""
    match value:
        case State():
            objects = {f"{type(each).__name__} {each.key}": each for each in value.objects()}
            head = structs.replace(value.head(), stamp=0)  # It is the server's.
            return by_name({"head": head, "objects": objects, "departed": value.lifecycle.departed})
        case Shape():
            return by_name({name: getattr(value, name) for name in ("namespace", "labels", "owner", "spec")})
        case Struct():
            return by_name(structs.asdict(value))
        case dict():
            return {key: by_name(each) for key, each in value.items()}
        case list() | tuple():
            return [by_name(each) for each in value]
        case frozenset():
            return sorted(value)
        case bytes():
            return value.hex()
    return value


async def main():
    state, log, chunks = State(), [], []
    for position, entry in enumerate(entries(), 1):
        state.apply(position, entry)
        log.append({"writer": entry.writer, "data": b64encode(encode(entry)).decode()})
        if position == CHECKPOINT_AT:
            chunks = [b64encode(chunk).decode() for chunk in Checkpoint(state).chunks()]
    sample = {"log": log, "checkpoint": {"position": CHECKPOINT_AT, "chunks": chunks}, "state": by_name(state)}
    (FOLDER / f"format-{VERSION}.json").write_text(json.dumps(sample, indent=1) + "\n")


if __name__ == "__main__":
    anyio.run(main)
