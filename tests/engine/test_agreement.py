"""Every shortcut gives the plain answer, whatever happened to the cluster before."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.engine import rationale
from asched.engine.filtering import objections, refusals, summary
from asched.engine.preemption.budgets import Budgets
from asched.engine.preemption.search import NOT_HELPFUL, preempt, resolvable
from asched.engine.preemption.victims import Candidate, select_victims
from asched.explain.explanation import explain
from asched.framework.rules import Rule
from asched.objects.pod import SCHEDULER_ERROR
from asched.plugins.builtin import NAMES_ONLY
from asched.plugins.registry import PLUGINS
from asched.snapshot import holdings, pod_counter
from asched.snapshot.cache import Cache, Journal
from asched.snapshot.columns import Reads
from asched.snapshot.free_volumes import FreeVolumes
from asched.snapshot.pod_counter import PodCounter
from asched.snapshot.residents import Residents
from asched.snapshot.resources import ResourceColumns
from asched.snapshot.stock import Places, Stock
from asched.snapshot.topology import Counts
from asched.state.records import Bind
from tests.engine.histories import World, and_each_feature, for_histories

# What they do is no rule about nodes. test_simulation.py covers them.
WITHOUT_RULES = {"SchedulingGates", "PrioritySort", "DynamicResources", "DefaultBinder", "Reservations"}
WITHOUT_RULES |= {plugin.name for plugin in NAMES_ONLY}


def live_rows(snapshot):
    """In descending order of name."""
    return sorted(filter(None, snapshot.rows), key=lambda row: row.name, reverse=True)


def rules_of(plan):
    ratings = [(plugin, rating) for plugin, rating, _ in plan.ratings if isinstance(rating, Rule)]
    return [(plugin, check) for plugin, checks in plan.stages for check in checks] + ratings


def unshaped(entry):
    """A pod may get the plan of a lookalike."""
    plugin, rule = entry
    return plugin, replace(rule, shape=None) if hasattr(rule, "shape") else rule


def by_name(column, snapshot):
    """A check that answers None lets every node pass."""
    return {row.name: True if column is None else column.item(row.index) for row in live_rows(snapshot)}


def contents(snapshot):
    rows = {name: (row.index, dict(row.pods), +Counter(row.free)) for name, row in snapshot.row_named.items()}
    return (
        snapshot.version,
        rows,
        {
            name: {pod.key: pod for pod in snapshot.held.against(row, -np.inf)}
            for name, row in snapshot.row_named.items()
        },
    )


def plain_preempt(plan, among, snapshot):
    reasons, candidates = Counter(), []
    for row in live_rows(snapshot):
        if not among[row.index]:
            reasons[NOT_HELPFUL] += 1
        elif all(pod.shape.victim_priority >= plan.priority for pod in row.pods.values()):
            reasons["No preemption victims found for incoming pod"] += 1
        elif isinstance(outcome := select_victims(plan, row, snapshot, Budgets(snapshot)), Candidate):
            candidates.append(outcome)
        else:
            reasons.update(outcome)
    return min(candidates, key=lambda each: each.cost) if candidates else summary(snapshot.node_count, reasons)


class CheckedWorld(World):
    def __init__(self, exercised, *arguments):
        super().__init__(*arguments)
        self.exercised = exercised

    def check(self, pod, fresh):
        before = contents(self.snapshot), self.engine.round_robin.picks
        explanation = explain(self.engine, pod)
        assert (contents(self.snapshot), self.engine.round_robin.picks) == before
        assert explanation == explain(fresh, pod)
        assert explanation.node == self.plain_pick(explanation.totals)
        self.exercised |= {
            (name, "score") for name, scores in explanation.scores.items() if len(set(scores.values())) > 1
        }
        if not (plan := self.engine.plan(pod)).unplaceable:
            self.check_rules(plan, fresh.plan(pod), fresh.snapshot)
            self.check_objections(plan, explanation)
            if not explanation.feasible:
                self.check_preemption(plan)

    def plain_pick(self, totals):
        best = max(totals.values(), default=None)
        leaders = sorted((name for name, total in totals.items() if total == best), reverse=True)
        return leaders[self.engine.round_robin.picks % len(leaders)] if leaders else None

    def check_rules(self, plan, fresh_plan, fresh):
        snapshot = self.snapshot
        assert list(map(unshaped, rules_of(plan))) == list(map(unshaped, rules_of(fresh_plan)))
        for _, rule in [*rules_of(plan), (None, plan.row_total)]:
            one = {row.name: rule.one(row, snapshot) for row in live_rows(snapshot)}
            assert one == {row.name: rule.one(row, fresh) for row in live_rows(fresh)}, rule
            assert one == by_name(rule.all(snapshot), snapshot) == by_name(rule.all(fresh), fresh), rule
            if rule.reads != Reads.CLUSTER:
                assert one == by_name(snapshot.cached(rule), snapshot), rule

    def check_objections(self, plan, explanation):
        for row in live_rows(self.snapshot):
            found = objections(plan, row, self.snapshot)
            self.exercised |= {(plugin.name, "checks") for plugin, _ in found}
            assert (not found) == (row.name in explanation.feasible) != (row.name in explanation.rejected)
            if found and not self.snapshot.held.against(
                row, -np.inf
            ):  # With held room, either pass may give the reason.
                assert sorted(check.reason for _, check in found) == sorted(explanation.rejected[row.name])

    def check_preemption(self, plan):
        among = resolvable(plan, refusals(plan, self.snapshot)[0], self.snapshot)
        outcome = preempt(plan, among, self.snapshot)
        assert outcome == plain_preempt(plan, among, self.snapshot)
        if isinstance(outcome, Candidate):
            self.exercised.add(("DefaultPreemption", "preempt"))
        return outcome

    def attempt(self, pod):
        fresh = self.afresh()
        expected = None if pod.nominated else explain(fresh, pod)
        step = self.engine.attempt(pod)
        assert step == fresh.attempt(pod)
        assert isinstance(step, Bind) or step.failure.reason != SCHEDULER_ERROR
        if expected is not None:
            assert expected.node == (step.node if isinstance(step, Bind) else None)
            if expected.node:
                why = rationale.read(step.rationale)
                assert why.scores == {name: scores[step.node] for name, scores in expected.scores.items()}
                assert why.ties == list(expected.totals.values()).count(expected.totals[step.node])
        return step


def duties():
    """What each plugin must be seen to do: refuse a node, tell nodes apart, or find victims."""
    for name in PLUGINS.keys() - WITHOUT_RULES:
        own = [method for method in ("checks", "score") if method in vars(PLUGINS[name])]
        for duty in own or ["preempt"]:
            yield name, duty


def play_checked(history, exercised):
    setting, events = history
    world = CheckedWorld(exercised, *setting)
    probes = [*world.probes, replace(world.probes[0], node="n0")]
    for pod in probes:
        world.check(pod, world.afresh())
    for event in events:
        world.play(*event)
        fresh = world.afresh()
        # One is asked every time, and its leaders are patched. The others' columns fall behind by varying amounts.
        for pod in [probes[0], *world.random.sample(probes, world.random.choice([0, 0, 1, 2]))]:
            world.check(pod, fresh)
        if world.random.random() < 0.3:  # A failure is remembered, and must not outlive its cause.
            forget([world.attempt(world.random.choice(probes[:2]))], world.snapshot, world.state)


@pytest.fixture(autouse=True)
def no_invalid_arithmetic():
    with np.errstate(all="raise"):
        yield


def test_cached_one_row_and_fresh_answers_agree_for_every_plugin():
    exercised = set()

    @for_histories(50, sizes=[2, 3, 4, 8, 8, 16])  # A snapshot widens at the ninth and the seventeenth node.
    @and_each_feature(4, size=3)
    def play(history):
        play_checked(history, exercised)

    play()
    assert set(duties()) - exercised == set()


@for_histories(25, sizes=[3, 8])
def test_answers_agree_when_every_cache_overflows(history):
    with (
        patch.object(Cache, "MAX_COLUMNS", 6),
        patch.object(Journal, "_KEPT", 2),
        patch.object(PodCounter, "MAX_QUERIES", 3),
        patch.object(PodCounter, "MIN_PATIENCE", 0),
        patch.object(pod_counter, "_FEW_ROWS", 0),
        patch.object(Counts, "_FEW", 1),
        patch.object(holdings._Holders, "_FEW", 1),
        patch.object(FreeVolumes, "MAX_POOLS", 1),
        patch.object(Residents, "MAX_DEPTH", 3),
        patch.object(Residents, "MAX_TABLES", 2),
        patch.object(ResourceColumns, "MAX_KEPT", 2),
        patch.object(Stock, "MAX_TALLIES", 1),
        patch.object(Places, "SPARE", 0),
    ):
        play_checked(history, set())


def test_bounded_search_for_victims_equals_trying_every_node():
    preemptions = []

    @for_histories(100, sizes=[3, 6])
    def play(history):
        (seed, features, size), events = history
        world = CheckedWorld(set(), seed, [*features[:2], "priorities"], size)
        large = [world.parsed_pod("large", cpu=cpu, priority=priority) for cpu in ("2", "3") for priority in (5, 1000)]
        for number, event in enumerate(events):
            world.play(*event)
            for pod in [*large, *world.probes][number % 3 :: 3]:
                plan = world.engine.plan(pod)
                if not plan.unplaceable and world.engine.best_row(plan) is None:
                    preemptions.append(world.check_preemption(plan))

    play()
    assert sum(isinstance(each, Candidate) for each in preemptions) > 50
    assert any(isinstance(each, Candidate) and len(each.victims) > 1 for each in preemptions)
