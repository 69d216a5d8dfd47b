"""Queues and gangs as rows of a table."""

from asched.bus.client import GangView, QueueView
from asched.framework import wording
from asched_services import display
from asched_services.cli.terminal import NONE, Row


def queue_rows(queue: QueueView, *, wide: bool = False) -> list[Row]:
    """One for each resource."""
    spec = queue.spec
    head: Row = {"NAME": queue.key, "PARENT": spec.parent or NONE, "WEIGHT": f"{spec.weight:g}"}
    tail: Row = {"NAMESPACES": ",".join(spec.namespaces) or "<any>", "MESSAGE": queue.status.message} if wide else {}
    return [head | row | tail for row in resource_rows(queue)]


def resource_rows(queue: QueueView) -> list[Row]:
    return [
        {"RESOURCE": resource} | {column.upper(): amount or "-" for column, amount in amounts.items()}
        for resource, amounts in display.queue_amounts(queue).items()
    ]


def gang_row(gang: GangView, *, wide: bool = False, with_namespace: bool = False) -> Row:
    status = gang.status
    row: Row = {"NAMESPACE": gang.metadata.namespace} if with_namespace else {}
    row |= {
        "NAME": gang.metadata.name,
        "STATUS": status.phase,
        "MINIMUM": "<unknown>" if gang.spec.min_member is None else gang.spec.min_member,
        "PLACED": status.placed,
        "PENDING": status.pending,
        "SUCCEEDED": status.succeeded,
    }
    if wide:
        row["QUEUE"] = gang.spec.queue or NONE
        row["RESERVED"] = wording.some(status.reserved_node_names) or NONE
        row["MESSAGE"] = status.message
    return row
