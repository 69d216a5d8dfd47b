"""Decisions for a run of pods that differ only in CPU and memory, as a batch of jobs often does.

No cached column fits such a pod, and planning it takes longer than the kernel's pass over 5,000 nodes. But its plan
would be that of the pod before with other amounts, so those go straight to the kernel.
"""

from math import inf

from asched.config.configuration import Configuration
from asched.engine import kernel, rationale
from asched.engine.plan import Plan
from asched.engine.selection import RoundRobin
from asched.framework.rules import Score, Uniform
from asched.objects.pod import Pod, Shape, Spec
from asched.objects.quantity import CPU, MEMORY
from asched.plugins.balanced_allocation import Balance
from asched.plugins.node_resources_fit import EXACT_FLOATS, Allocation
from asched.snapshot.columns import Reads
from asched.snapshot.row import Row
from asched.snapshot.snapshot import Snapshot

_MAX_SEEN = 8192
_REST_PODS = 64


class _Model:
    """A plan, and the part of its rationale that is the same for every node."""

    def __init__(self, plan: Plan, settings: kernel.Numbers) -> None:
        self.plan, self.settings = plan, settings
        self.scores: dict[str, int] = {}
        self.of_node: list[tuple[str, Score, int]] = []
        self.fit = self.balance = ""
        """The names of the plugins whose scores the kernel works out."""
        for plugin, rating, weight in plan.ratings:
            if not isinstance(rating, Score):
                continue
            self.scores[plugin.name] = 0
            if isinstance(rating, Uniform):
                self.scores[plugin.name] = rating.value * weight
            elif rating.reads == Reads.NODE:
                self.of_node.append((plugin.name, rating, weight))
            elif isinstance(rating, Allocation):
                self.fit = plugin.name
            elif isinstance(rating, Balance):
                self.balance = plugin.name

    def is_swayed(self, snapshot: Snapshot) -> bool:
        """Whether a rule that reads other rows has a say just now."""
        for check in self.plan.wide_checks:
            if check.all(snapshot) is not None:
                return True
        for ranking, _ in self.plan.relative_scores:  # noqa: SIM110 - a generator costs more than most relative_scores.
            if ranking.applies(snapshot):
                return True
        return False

    def rationale(self, row: Row, snapshot: Snapshot, fit: float, balance: float, ties: int) -> bytes:
        scores = self.scores.copy()
        for name, score, weight in self.of_node:
            scores[name] = int(score.one(row, snapshot)) * weight
        if self.fit:
            scores[self.fit] = int(fit)
        if self.balance:
            scores[self.balance] = int(balance)
        return rationale.encode(rationale.Rationale(ties, scores))


class SizeRun:
    """Watches the pods go by, and decides those that continue a run."""

    def __init__(self, configuration: Configuration, snapshot: Snapshot, round_robin: RoundRobin) -> None:
        self._profiles, self._snapshot, self._round_robin = configuration.profiles, snapshot, round_robin
        self._shape: Shape | None = None
        """The last of the run."""
        self._seen: set[int] = set()
        self._model: _Model | None = None
        self._epoch: int | None = None
        """When the model was made, or found to be impossible. None in a new run."""
        self._resting = 0
        """For how many more pods. A sway tends to last, and each pod would work out the swaying rule twice."""

    def pick(self, pod: Pod) -> tuple[Row, bytes] | None:
        """The best row and its rationale, or None if the pod needs a plan. Ask once, for a pod with no obstacle."""
        shape, snapshot = pod.shape, self._snapshot
        if shape is self._shape or pod.claims or pod.node or pod.nominated or snapshot.nominees:
            return None
        last, self._shape = self._shape, shape
        if last is None or not shape.differs_only_in_size(last):
            self._epoch, self._resting = None, 0
            return None
        if self._resting:
            self._resting -= 1
            return None
        if self._has_come_before(shape) or not (amounts := _amounts(shape.spec)):
            return None
        if self._epoch != snapshot.epoch:
            self._model, self._epoch = self._model_of(pod), snapshot.epoch
        if not (model := self._model):
            return None
        if model.is_swayed(snapshot):
            self._resting = _REST_PODS
            return None
        start = snapshot.cached(model.plan.row_total.of_node)
        totals, fits = kernel.run(start, model.settings, amounts, snapshot)
        if (index := self._round_robin.peek(totals)) is None:
            return None
        row, fit = snapshot.row_at(index), fits.item(index)
        balance = totals.item(index) - start.item(index) - fit
        return row, model.rationale(row, snapshot, fit, balance, self._round_robin.ties)

    def _has_come_before(self, shape: Shape) -> bool:
        """Then a cached column serves it better."""
        if (mark := hash(shape.stored)) in self._seen:
            return True
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(mark)
        return False

    def _model_of(self, pod: Pod) -> _Model | None:
        """None unless the kernel knows every rule that may depend on a pod's size. It knows none about devices."""
        profile = self._profiles[pod.shape.spec.scheduler_name]
        if profile.has_opaque_plugins or not kernel.suits(self._snapshot):
            return None
        plan = Plan(pod, profile, self._snapshot)
        settings, _, checks, scores = kernel.split(plan.row_total.checks, plan.row_total.scores)
        if plan.unplaceable or plan.wide_scores or checks or scores or not kernel.requires_room(settings):
            return None
        return _Model(plan, settings)


def _amounts(spec: Spec) -> kernel.Numbers | None:
    """What `kernel.split` would find in the pod's own rules. None if floats cannot hold them."""
    cpu, memory = float(spec.requests.get(CPU, -inf)), float(spec.requests.get(MEMORY, -inf))
    if cpu >= EXACT_FLOATS or memory >= EXACT_FLOATS:
        return None
    asked_cpu, asked_memory = spec.asked_estimate
    return cpu, memory, float(asked_cpu), float(asked_memory), cpu if cpu > 0 else 0.0, memory if memory > 0 else 0.0
