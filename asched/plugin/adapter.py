"""A user's plugin as a plugin of the framework. Its `Reads` decides how it is cached, and what wakes its pods."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar, TypeVar, cast, get_type_hints

from msgspec import defstruct

from asched.framework.hints import pod_leaves
from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import Check, Rule
from asched.objects import limits
from asched.objects.base import Object
from asched.objects.errors import InvalidError, quote
from asched.objects.node import Node
from asched.objects.parse import PluginInputs
from asched.objects.pod import Pod
from asched.plugin import views
from asched.plugin.asking import Asker, FilterAsker, ScoreAsker, methods_for
from asched.plugin.base import Plugin
from asched.plugin.inputs import Inputs
from asched.plugin.reads import Reads
from asched.plugin.rules import Answers, ArrayAnswers, Filter, Score
from asched.snapshot import columns
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot
from asched.state.catalog import Catalog

R = TypeVar("R", bound=Rule)


def _reading(reads: Reads, kind: type[R]) -> type[R]:
    if not reads.node_pods:
        return kind
    of_pods = {"reads": columns.Reads.PODS, "evictable": True}
    return cast(type[R], defstruct(f"{kind.__name__}OfPods", [], bases=(kind,), namespace=of_pods))


class Adapter(FrameworkPlugin):
    adapts: ClassVar[type[Plugin]]

    def __init__(self, args: Args) -> None:
        plugin = self.adapts(args)
        reads = plugin.reads
        reason = plugin.reason or f"node(s) didn't pass {self.name}"
        if not isinstance(reads, Reads):
            raise TypeError("reads must be a Reads")
        if not isinstance(reason, str):
            raise TypeError("reason must be a string")
        self._reads = reads
        self._reason = reason[: limits.TEXT]
        self.plugin_inputs = PluginInputs(
            tuple(reads.pod_annotations), tuple(reads.node_annotations), tuple(reads.node_status)
        )
        self.wakes_on = (Node, Pod) if reads.node_pods else (Node,)  # type: ignore[misc]  # Args may decide it.
        self.inputs = Inputs(self.name, self.plugin_inputs, reads.node_pods) if any(self.plugin_inputs) else None
        self._answers = {False: _reading(reads, Answers), True: _reading(reads, ArrayAnswers)}
        """By whether the plugin takes arrays."""
        self._filter_rule = _reading(reads, Filter)
        self._score_rule = _reading(reads, Score)
        for method in methods_for("filter", self.adapts):
            self._filter = FilterAsker(plugin, method)
        for method in methods_for("score", self.adapts):
            self._score = ScoreAsker(plugin, method)

    def _asking(self, asker: Asker, pod: Pod) -> Answers:
        return self._answers[asker.over_arrays](asker, views.Pod(pod.shape, self._reads))

    def checks(self, pod: Pod, snapshot: Snapshot) -> Sequence[Check]:
        return (self._filter_rule(self._asking(self._filter, pod), self._reason),)

    def score(self, pod: Pod, snapshot: Snapshot) -> Score:
        return self._score_rule(self._asking(self._score, pod))

    def could_help(self, pod: Pod, old: Object | None, new: Object | None, catalog: Catalog) -> bool:
        if not isinstance(old or new, Node):
            return old is None or pod_leaves(old, new) is not None
        if not isinstance(new, Node) or (isinstance(old, Node) and self._seen_of(old) == self._seen_of(new)):
            return False
        if self._reads.node_pods:
            return True
        # Asking is worth it: a measurement changes with every report.
        return self._filter.one(views.Pod(pod.shape, self._reads), Row.of(new)) > 0

    def _seen_of(self, node: Node) -> tuple[object, ...]:
        annotations = [each for each in node.annotations if each[0] in self._reads.node_annotations]
        fields = [each for each in node.status.fields if each[0] in self._reads.node_status]
        return node.labels, node.status.allocatable, node.status.images, annotations, fields


@cache
def adapted(kind: type[Plugin]) -> type[Adapter]:
    """Raises InvalidError, with a cause that follows the plugin's name."""
    defined = {point: methods for point in ("filter", "score") if (methods := methods_for(point, kind))}
    if not defined:
        raise InvalidError("", "must define filter, filter_nodes, score or score_nodes")
    for methods in defined.values():
        if len(methods) > 1:
            raise InvalidError("", f"defines both {' and '.join(methods)}; keep one")
    try:
        args_type = get_type_hints(kind)["args"]
    except Exception as error:  # An annotation in quotes may be any expression.
        raise InvalidError("", f"has an annotation that cannot be resolved: {quote(error, 200)}") from None
    if not (isinstance(args_type, type) and issubclass(args_type, Args)):
        raise InvalidError("", "must annotate args with a subclass of asched.plugin.Args")
    origin = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}  # For the configuration's digest.
    members = {"adapts": kind, "name": kind.name, "points": tuple(defined), "args_type": args_type}
    return type(kind.__name__, (Adapter,), members | origin)
