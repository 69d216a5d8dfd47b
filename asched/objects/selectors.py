"""Label selectors and node selectors."""

import re
from collections.abc import Callable, Mapping

from asched.objects.base import Value
from asched.objects.memo import FEW, by_identity

Labels = Mapping[str, str]

_is_integer = re.compile(r"[+-]?[0-9]{1,19}").fullmatch


def as_integer(text: str) -> int | None:
    """What Go's ParseInt makes of a label value."""
    return int(text) if _is_integer(text) and -(2**63) <= int(text) < 2**63 else None


_value_set: Callable[[tuple[str, ...]], frozenset[str]] = by_identity(frozenset)


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is the label's, or None where it is absent."""
        operator = self.operator
        if operator == "In":
            return value in (self.values if len(self.values) <= FEW else _value_set(self.values))
        if operator == "NotIn":
            return value not in (self.values if len(self.values) <= FEW else _value_set(self.values))
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        number = as_integer(value or "")
        bound = as_integer(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else number < bound


Selector = tuple[Requirement, ...]
"""All must hold, so the empty selector matches everything. Where a selector is optional, None matches nothing."""


def selector_of(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


@by_identity
def _by_key(selector: Selector) -> tuple[dict[str, list[Requirement]], frozenset[str]]:
    """The requirements on each key, and the keys that must be there."""
    on_key: dict[str, list[Requirement]] = {}
    for requirement in dict.fromkeys(selector):
        on_key.setdefault(requirement.key, []).append(requirement)
    return on_key, frozenset(each.key for each in selector if not each.accepts(None))


def _matches_by_key(selector: Selector, labels: Labels) -> bool:
    on_key, needed = _by_key(selector)
    return labels.keys() >= needed and all(each.accepts(labels[key]) for key in labels for each in on_key.get(key, ()))


def matches(selector: Selector | None, labels: Labels) -> bool:
    if selector is None:
        return False
    if len(selector) > FEW and len(selector) > len(labels):
        return _matches_by_key(selector, labels)
    for requirement in selector:
        value = labels.get(requirement.key)
        # Most requirements are of one value, and a call costs more than that test.
        if not ((requirement.operator == "In" and value in requirement.values[:1]) or requirement.accepts(value)):
            return False
    return True


class NodeTerm(Value, frozen=True):
    """One alternative of a node selector. An empty term matches no node."""

    labels: Selector = ()
    names: Selector = ()
    weight: int = 0

    def matches(self, name: str, labels: Labels) -> bool:
        if not self.labels and not self.names:
            return False
        return matches(self.labels, labels) and all(each.accepts(name) for each in self.names)


NodeSelector = tuple[NodeTerm, ...]
"""Any term may hold. Empty where there is no selector."""


def selects_node(selector: NodeSelector, name: str, labels: Labels) -> bool:
    return not selector or any(term.matches(name, labels) for term in selector)
