"""Keeps out of LOG what a node says again unchanged."""

from msgspec.structs import replace

from asched.objects.base import Deletion, Object
from asched.objects.node import Node
from asched.objects.reports import NodeReport
from asched.state.records import NodeChange
from asched.state.state import State


def news_of(record: Object, nodes: State) -> Object | NodeChange | None:
    """What to append for a record of the node inbox, if anything. It is folded into `nodes`, the writer's own state."""
    if not isinstance(record, Node | NodeReport | Deletion):
        return record
    news: Node | NodeReport | Deletion | NodeChange = record
    if not isinstance(record, Deletion) and (known := nodes.nodes.get(record.key)):
        new = (
            record.over(known) if isinstance(record, Node) else replace(known, status=record.merged_into(known.status))
        )
        news = NodeChange.between(known, new)
    return news if nodes.fold([news]) else None
