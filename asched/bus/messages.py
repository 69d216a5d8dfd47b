"""The public output messages, as JSON."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import asdict

from asched.bus.names import Names
from asched.objects.devices import DEVICES, DEVICES_ANNOTATION, device_lists
from asched.objects.gangs import GANG_ANNOTATION, Rank
from asched.objects.parse.gangs import stated_rank
from asched.objects.pod import PAYLOAD_ANNOTATION, Pod
from asched.objects.reports import CAUSE_ANNOTATION, PREEMPTOR_ANNOTATION, SEQUENCE_ANNOTATION
from asched.state.outputs import Decision, Notice

VOLUMES_ANNOTATION = "asched.io/volumes"
"""On a Binding: a JSON object of the claims that waited for this pod, each with its volume or "" to provision one."""
REASON_ANNOTATION = "asched.io/reason"
NOMINATED_ANNOTATION = "asched.io/nominated-node"
RESERVED_ANNOTATION = "asched.io/reserved-node"
"""On a FailedScheduling event. A Failed event has the first too."""
NODE_ANNOTATION = "asched.io/node"
"""On an event about a pod that is bound."""

OWNER_HEADER = "Asched-Owner"
"""On input: whose it is. The first message that has it claims the inbox, which then rejects the input of others."""
DISOWN_HEADER = "Asched-Disown"
"""On input: ends the claim of the owner that it names."""

_MESSAGE_CHARACTERS = 64 << 10  # So that an event fits a NATS message, however it is escaped.
_WARNINGS = ("FailedScheduling", "Failed", "NodeLost", "Tainted", "DeadlineExceeded", "Released")


def read_devices(annotations: dict[str, str]) -> dict[str, list[str]]:
    return json.decode(annotations.get(DEVICES_ANNOTATION, "{}"), type=dict[str, list[str]])


class Message(Struct, frozen=True, rename="camel", gc=False):
    pass


class Metadata(Message, frozen=True, omit_defaults=True):
    namespace: str
    name: str
    uid: str = ""
    annotations: dict[str, str] = {}


class Output(Message, frozen=True):
    metadata: Metadata

    @property
    def sequence(self) -> int:
        """Rises in commit order, and identifies the message. Bindings and evictions share one count."""
        return int(self.metadata.annotations[SEQUENCE_ANNOTATION])


class Target(Message, frozen=True):
    name: str
    kind: Literal["Node"] = "Node"


class Binding(Output, frozen=True, tag_field="kind", tag=True):
    """Run this pod on this node."""

    target: Target
    api_version: str = "v1"

    @property
    def node(self) -> str:
        return self.target.name

    @property
    def payload(self) -> str:
        return self.metadata.annotations.get(PAYLOAD_ANNOTATION, "")

    @property
    def devices(self) -> dict[str, list[str]]:
        """The pod's GPUs and other devices, by resource."""
        return read_devices(self.metadata.annotations)

    @property
    def rank(self) -> Rank | None:
        """The pod's `rank` in its gang, the gang's `size`, and the node of its `leader`."""
        return stated_rank(self.metadata.annotations.get(GANG_ANNOTATION, ""))


class Eviction(Output, frozen=True, tag_field="kind", tag=True):
    """Stop this pod."""

    api_version: str = "policy/v1"

    @property
    def cause(self) -> str:
        """`Preempted`, `Reclaimed`, `Deleted`, `Replaced`, `Drained`, `Tainted`, `DeadlineExceeded` or `NodeLost`."""
        return self.metadata.annotations[CAUSE_ANNOTATION]


class Reference(Message, frozen=True, omit_defaults=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class Event(Output, frozen=True, tag_field="kind", tag=True):
    """A step in a pod's lifecycle."""

    involved_object: Reference
    reason: str
    message: str
    type: Literal["Normal", "Warning"]
    last_timestamp: datetime
    api_version: str = "v1"


class Rejection(Message, frozen=True):
    """An item that was stored, and then refused."""

    subject: str
    sequence: int
    """That of the acknowledgement."""
    index: int
    """The item's place in its list."""
    object: Reference
    field: str
    error: str


encode = json.Encoder().encode


def binding_annotations(pod: Pod, sequence: int) -> dict[str, str]:
    annotations = {SEQUENCE_ANNOTATION: str(sequence)} if sequence else {}
    if pod.payload:
        annotations[PAYLOAD_ANNOTATION] = pod.payload
    if pod.preemptor:
        annotations[PREEMPTOR_ANNOTATION] = pod.preemptor
    if pod.gang and pod.rank:
        annotations[GANG_ANNOTATION] = encode({"name": pod.gang.gang.partition("/")[2], **asdict(pod.rank)}).decode()
    for kind in dict.fromkeys(each.kind for each in pod.assigned) if pod.assigned else ():
        items = {
            each.request.removeprefix(f"{pod.namespace}/"): each.item for each in pod.assigned if each.kind == kind
        }
        annotations[f"asched.io/{kind}"] = encode(device_lists(pod.assigned) if kind == DEVICES else items).decode()
    return annotations


def decision_message(decision: Decision, names: Names) -> tuple[str, bytes]:
    pod = decision.pod
    namespace, _, name = pod.key.partition("/")
    if decision.cause:
        annotations = {SEQUENCE_ANNOTATION: str(decision.sequence), CAUSE_ANNOTATION: decision.cause}
        if pod.preemptor:
            annotations[PREEMPTOR_ANNOTATION] = pod.preemptor
        return names.evictions + pod.node, encode(Eviction(Metadata(namespace, name, pod.uid, annotations)))
    metadata = Metadata(namespace, name, pod.uid, binding_annotations(pod, decision.sequence))
    return names.bindings + pod.node, encode(Binding(metadata, Target(pod.node)))


def notice_message(notice: Notice, names: Names) -> tuple[str, bytes]:
    namespace, _, name = notice.pod.key.partition("/")
    annotations = {SEQUENCE_ANNOTATION: str(notice.sequence)}
    if notice.reason == "FailedScheduling" and notice.pod.failure:
        annotations[REASON_ANNOTATION] = notice.pod.failure.reason
        if notice.pod.nominated:
            annotations[RESERVED_ANNOTATION if notice.pod.reserves else NOMINATED_ANNOTATION] = notice.pod.nominated
    elif notice.reason == "Failed" and notice.pod.reason:
        annotations[REASON_ANNOTATION] = notice.pod.reason
    if notice.pod.node:
        annotations[NODE_ANNOTATION] = notice.pod.node
    event = Event(
        Metadata(namespace, f"{name}.{notice.sequence:x}", annotations=annotations),
        Reference("Pod", namespace, name, notice.pod.uid),
        notice.reason,
        notice.message[:_MESSAGE_CHARACTERS],
        "Warning" if notice.reason in _WARNINGS else "Normal",
        datetime.fromtimestamp(int(notice.time), UTC),
    )
    return names.events + namespace, encode(event)
