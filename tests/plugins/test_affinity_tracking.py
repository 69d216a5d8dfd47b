"""Affinity costs nothing where it is not used."""

import pytest

from asched.objects.parse import parse_manifest
from asched.snapshot.topology import Counts
from tests.support.clusters import Simulation
from tests.support.manifests import affinity, anti_affinity, node, pod, pod_term

WEB = {"app": "web"}
TERM = pod_term(WEB)


def tracked(simulation):
    snapshot = simulation.worker.snapshot
    aimed = snapshot.terms.aimed_at(parse_manifest("Pod", pod("web", labels=WEB)).shape)
    return {name: count for terms in aimed for held in terms for name, count in held.counts.by_domain.items()}


@pytest.mark.parametrize(
    "terms",
    [
        affinity(TERM),
        anti_affinity(TERM),
        {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": TERM}]}},
    ],
)
def test_the_snapshot_tracks_the_nodes_that_hold_pods_with_terms(terms):
    one, two = (pod(name, node="a", affinity=terms) for name in ("one", "two"))
    simulation = Simulation(node("a"), node("b"), one, two, pod("plain", node="b"))
    assert tracked(simulation) == {"a": 2}
    simulation.delete(one)
    assert tracked(simulation) == {"a": 1}
    simulation.delete(node("a"))
    assert tracked(simulation) == {}
    simulation.send(node("a"))
    assert tracked(simulation) == {"a": 1}
    simulation.send(two | {"status": {"phase": "Succeeded"}})
    assert tracked(simulation) == {}


@pytest.mark.parametrize(("labels", "is_visited"), [({"app": "db"}, False), (WEB, True)])
def test_only_a_pod_that_some_term_selects_pays_for_a_pass_over_the_nodes(labels, is_visited, monkeypatch):
    simulation = Simulation(node("a"), node("b"), pod("loner", node="b", affinity=anti_affinity(TERM)))
    passes, is_sparse = [], Counts.is_sparse
    monkeypatch.setattr(Counts, "is_sparse", lambda *arguments: passes.append(1) or is_sparse(*arguments))
    simulation.send(pod("new", labels=labels))
    assert simulation.bound == {"new": "a"}
    assert bool(passes) == is_visited
