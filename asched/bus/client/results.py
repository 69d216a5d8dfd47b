"""What calls return, beyond the messages themselves."""

from typing import Literal, Self

import msgspec

from asched.bus import messages
from asched.bus.queries import PodView, Stored


class Eviction(messages.Eviction, frozen=True):
    """Stop this pod. `node` comes from the subject."""

    node: str = ""


class Rejection(messages.Rejection, frozen=True):
    """An item that was stored, and then refused. `position` is for `rejections(after=...)`."""

    position: int = 0


class Receipt(Stored, frozen=True):
    """The input is stored. As a query's `after`, it makes the answer include that input."""

    rejections: dict[int, Rejection] = msgspec.field(default_factory=dict)
    """By the item's place in the input, with lists flattened. Filled only by `confirm=True`."""


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    """`bound` has `node`. `pending` has `reason` and `message`. `rejected` has `field` and `error`, and no `pod`."""

    status: Literal["bound", "pending", "rejected"]
    node: str | None = None
    reason: str = ""
    message: str = ""
    field: str = ""
    error: str = ""
    pod: PodView | None = None

    @classmethod
    def of(cls, pod: PodView | None) -> Self:
        """Of a pod that was accepted, as a query found it afterwards."""
        if pod is None:
            return cls("rejected", field="metadata", error="the pod was deleted or replaced, or its uid ended before")
        if pod.node:
            return cls("bound", pod.node, pod=pod)
        if pod.finished:
            return cls("rejected", field="status.phase", error=f"the pod is {pod.status.phase} and needs no node")
        return cls("pending", reason=pod.scheduled.reason, message=pod.scheduled.message, pod=pod)
