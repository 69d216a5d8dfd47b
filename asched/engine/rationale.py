"""Why a pod went to its node, recorded as it was decided."""

from msgspec import msgpack

from asched.engine.plan import Plan
from asched.framework.rules import RelativeScore, Uniform
from asched.objects.base import Value
from asched.snapshot.columns import Column
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot


class Rationale(Value, frozen=True):
    ties: int
    """How many nodes shared the best total. 0 if it took its nominated node, which is not scored."""
    scores: dict[str, int]
    """The chosen node's, by plugin and times its weight."""


encode = msgpack.Encoder().encode
read = msgpack.Decoder(Rationale).decode
AS_NOMINATED = encode(Rationale(0, {}))


def scores_of(plan: Plan, row: Row, snapshot: Snapshot, relative: dict[int, Column]) -> dict[str, int]:
    scores = {}
    for plugin, rating, weight in plan.ratings:
        if type(rating) is Uniform:
            scores[plugin.name] = rating.value * weight
        elif not isinstance(rating, RelativeScore):
            scores[plugin.name] = int(rating.one(row, snapshot)) * weight
        elif (column := relative.get(id(rating))) is not None:
            scores[plugin.name] = int(column.item(row.index))
    return scores
