"""Selectors and tolerations, which several kinds have."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, field

from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_choice, check_key, check_labels, check_value, is_value
from asched.objects.parse.schema import Int64, Schema, each
from asched.objects.selectors import NodeSelector, NodeTerm, Requirement, Selector, selector_of
from asched.objects.taints import EFFECTS, NO_EXECUTE, Toleration, as_decimal

Weight = Annotated[int, Meta(ge=1, le=100)]
_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class Expression(Schema):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def on_labels(self, operators: Sequence[str] = _LABEL_OPERATORS) -> Requirement:
        check_key(self.key, "key")
        operator = check_choice(self.operator, operators, "operator")
        if operator in ("In", "NotIn") and not self.values:
            raise InvalidError("values", f"must not be empty when the operator is {operator}")
        if operator in ("Exists", "DoesNotExist") and self.values:
            raise InvalidError("values", f"must be empty when the operator is {operator}")
        if operator in ("Gt", "Lt") and len(self.values) != 1:
            raise InvalidError("values", f"must hold one value when the operator is {operator}")
        for value in self.values:
            check_value(value, "values")
        return Requirement(self.key, operator, self.values)

    def on_node_labels(self) -> Requirement:
        return self.on_labels((*_LABEL_OPERATORS, "Gt", "Lt"))

    def on_node_name(self) -> Requirement:
        check_choice(self.key, ["metadata.name"], "key")
        check_choice(self.operator, ("In", "NotIn"), "operator")
        if len(self.values) != 1:
            raise InvalidError("values", "must hold one name")
        return Requirement(self.key, self.operator, self.values)


class LabelSelector(Schema):
    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()


def label_selector(selector: LabelSelector | None, path: str) -> Selector | None:
    if selector is None:
        return None
    expressions = each(selector.match_expressions, f"{path}.matchExpressions", Expression.on_labels)
    return equality_selector(selector.match_labels, f"{path}.matchLabels") + expressions


def equality_selector(labels: dict[str, str], path: str) -> Selector:
    if not labels:
        return ()
    check_labels(labels, path)
    return selector_of(labels)


class NodeSelectorTerm(Schema):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def parse(self, weight: int = 0, *, any_values: bool = False) -> NodeTerm:
        """With `any_values`, a value that no label can have is no error: as upstream, its term matches no node."""
        if any_values and not all(is_value(value) for each in self.match_expressions for value in each.values):
            return NodeTerm(weight=weight)
        labels = each(self.match_expressions, "matchExpressions", Expression.on_node_labels)
        return NodeTerm(labels, each(self.match_fields, "matchFields", Expression.on_node_name), weight)


class NodeSelectorTerms(Schema):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


def node_selector(selector: NodeSelectorTerms | None, path: str, *, any_values: bool = False) -> NodeSelector:
    if selector is None:
        return ()
    if not selector.node_selector_terms:
        raise InvalidError(f"{path}.nodeSelectorTerms", "must have at least one term")
    return each(
        selector.node_selector_terms, f"{path}.nodeSelectorTerms", lambda term: term.parse(any_values=any_values)
    )


class NodePreference(Schema):
    weight: Weight
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)

    def parse(self) -> NodeTerm:
        try:
            return self.preference.parse(self.weight, any_values=True)
        except InvalidError as error:
            raise error.under("preference") from None


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinitySchema(Schema):
    required: NodeSelectorTerms | None = field(default=None, name=REQUIRED)
    preferred: tuple[NodePreference, ...] = field(default=(), name=PREFERRED)

    def parse(self, path: str, *, stored: bool = False) -> tuple[NodeSelector, tuple[NodeTerm, ...]]:
        """Up to v1.32 the API server took any values in required terms too, so a `stored` pod may have them."""
        preferences = each(self.preferred, f"{path}.{PREFERRED}", NodePreference.parse)
        return node_selector(self.required, f"{path}.{REQUIRED}", any_values=stored), preferences


class TolerationSchema(Schema):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: Int64 | None = None

    def parse(self) -> Toleration:
        exists = check_choice(self.operator, ("", "Equal", "Exists", "Gt", "Lt"), "operator") == "Exists"
        check_choice(self.effect, ("", *EFFECTS), "effect")
        if self.key:
            check_key(self.key, "key")
        elif not exists:
            raise InvalidError("operator", "must be Exists when the key is empty")
        if exists and self.value:
            raise InvalidError("value", f"{quote(self.value)} must be empty when the operator is Exists")
        if self.toleration_seconds is not None and self.effect != NO_EXECUTE:
            raise InvalidError("effect", "must be NoExecute when tolerationSeconds is set")
        if self.operator in ("Gt", "Lt"):
            if as_decimal(self.value) is None:
                raise InvalidError("value", f"{quote(self.value)} must be an integer such as 950, with no leading zero")
            return Toleration(self.key, self.effect, self.value, self.toleration_seconds, self.operator)
        value = None if exists else check_value(self.value, "value")
        return Toleration(self.key, self.effect, value, self.toleration_seconds)
