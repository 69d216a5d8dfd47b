"""Divides one resource among the queues at one level of the tree."""

from collections.abc import Sequence
from typing import NamedTuple


class Claim(NamedTuple):
    demand: float
    """Capped by the queue's limit."""
    quota: float
    weight: float


def divide(total: float, claims: Sequence[Claim]) -> list[float]:
    """Each gets the lesser of its quota and its demand. What is left goes by weight, capped by demand.

    If the quotas add up to more than there is, all are cut in proportion.
    """
    shares = [min(claim.quota, claim.demand) for claim in claims]
    if (left := total - sum(shares)) <= 0:
        return [share * total / (total - left) if share else 0 for share in shares]
    weights = sum(claim.weight for claim in claims)
    # Those that want least for their weight come first, and leave what they do not want to the others.
    for index in sorted(
        range(len(claims)), key=lambda index: (claims[index].demand - shares[index]) / claims[index].weight
    ):
        claim = claims[index]
        more = min(claim.demand - shares[index], left * claim.weight / max(weights, claim.weight))
        shares[index] += more
        left -= more
        weights -= claim.weight
    return shares
