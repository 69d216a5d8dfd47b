"""The indexes give what trying every pair gives, and preemption's tables what trying every node does."""

from collections import Counter
from random import Random

import pytest

from asched.commit.worker import forget
from asched.engine.filtering import objections, refusals
from asched.engine.lookalikes import Lookalikes
from asched.engine.preemption import search
from asched.engine.preemption.victims import Candidate
from asched.objects.parse import parse_manifest
from asched.objects.pod import PodSelector
from asched.objects.policy import PodDisruptionBudget, Service
from asched.objects.selectors import matches
from asched.plugins.groups import services_of
from asched.snapshot.pod_counter import CountQuery
from asched.snapshot.pod_selectors import selects
from asched.snapshot.residents import Residents
from asched.snapshot.terms import FORBIDDEN, PREFERRED, REQUIRED
from tests.engine.histories import World, for_histories
from tests.engine.test_agreement import plain_preempt
from tests.engine.test_preemption import SlowVictims
from tests.support import manifests as m
from tests.support.manifests import HOSTNAME, ZONE, node, pod

SELECTING = ["pod affinity", "spread", "groups", "priorities"]


def terms_of(shape):
    affinity = shape.spec.pod_affinity
    roles = {REQUIRED: "required", FORBIDDEN: "forbidden", PREFERRED: "preferred"}
    return [(role, term) for role, name in roles.items() for term in getattr(affinity, name, ())]


def check_indexes(shape, snapshot):
    catalog = snapshot.catalog
    placed = [(each, row) for row in filter(None, snapshot.rows) for each in row.pods.values()]

    def selecting(kind):
        local = (each for _, each in sorted(catalog.of(kind).items()) if each.namespace == shape.namespace)
        return [each for each in local if matches(each.selector, shape.labels)]

    assert services_of(shape, snapshot) == selecting(Service)
    assert catalog.budgets_over(shape) == selecting(PodDisruptionBudget)

    aimed = Counter()
    for held in (held for terms in snapshot.terms.aimed_at(shape) for held in terms):
        for domain, count in held.counts.by_domain.items():
            aimed[held.role, held.term.weight, held.term.topology_key, domain] += held.sign * count
    assert aimed == Counter(
        (role, term.weight, term.topology_key, row.labels[term.topology_key])
        for other, row in placed
        for role, term in terms_of(other.shape)
        if term.topology_key in row.labels and selects(term.pods, shape, catalog)
    )

    own = [term.pods for _, term in terms_of(shape)]
    for selector in own + [PodSelector(spread.selector, (shape.namespace,)) for spread in shape.spec.spread]:
        chosen = [(each, row) for each, row in placed if selects(selector, each.shape, catalog)]
        assert snapshot.pod_counter.totals(selector) == (len(chosen), sum(each.terminating for each, _ in chosen))
        zones = Counter(row.labels[ZONE] for each, row in chosen if ZONE in row.labels and not each.terminating)
        assert snapshot.pod_counter.count(CountQuery((selector,), ZONE, with_terminating=False)).by_domain == zones


@for_histories(20, sizes=[4, 8])
def test_services_budgets_terms_and_counts_are_those_found_by_trying_all(history):
    (seed, _, size), events = history
    world = World(seed, SELECTING, size)
    for event in events:
        world.play(*event)
        for probe in world.probes:
            check_indexes(probe.shape, world.snapshot)


def test_a_pod_with_a_lookalikes_plan_is_decided_as_with_its_own(monkeypatch):
    shared, are_alike = [], Lookalikes._are_alike
    monkeypatch.setattr(Lookalikes, "_are_alike", lambda *both: shared.append(are_alike(*both)) or shared[-1])

    @for_histories(12, sizes=[4])
    def play(history):
        (seed, _, size), events = history
        world = World(seed, SELECTING, size, probes=1)
        for event in events:
            world.play(*event)
            for _ in range(2):
                other = {key: value for key, value in world._make.pod().items() if key in ("labels", "metadata")}
                job = world.parsed_pod("job", **world.templates[0] | other)
                expected = world.afresh().attempt(job)
                step = world.engine.attempt(job)
                assert step == expected
                forget([step], world.snapshot, world.state)

    play()
    assert min(shared.count(True), shared.count(False)) > 20


def resident(rng, name, nodes):
    fields = {
        "cpu": f"{rng.choice([2, 5, 10, 20])}00m",
        "memory": f"{rng.randint(1, 3)}Gi",
        "priority": rng.randrange(4),
    }
    fields |= {"labels": {"app": rng.choice("abcd"), "tier": rng.choice("12")}, "node": rng.choice(nodes)}
    fields |= {"host_port": 80} if rng.random() < 0.1 else {}
    fields |= {"affinity": m.anti_affinity(m.pod_term({"role": "urgent"}))} if rng.random() < 0.05 else {}
    fields |= {"metadata": {"annotations": {"asched.io/preemptible": "false"}}} if rng.random() < 0.05 else {}
    started = {"startTime": f"2025-01-{rng.randint(10, 28)}T00:00:00Z"} if rng.random() < 0.9 else {}
    return pod(name, uid=f"{name}-{rng.random()}", status=started, **fields)


def random_budget(rng, residents):
    selector = rng.choice([{"app": rng.choice("abcd")}, {"tier": "1"}])
    made = m.budget(rng.choice("wxyz"), selector, **rng.choice([{"allowed": rng.randrange(3)}, {"maxUnavailable": 2}]))
    if "status" in made:
        made["status"]["disruptedPods"] = dict.fromkeys(rng.sample(residents, 10), "2025-01-01T00:00:00Z")
    return made


RULES = {
    "room alone": {},
    "a host port": {"host_port": 80},
    "anti-affinity": {"affinity": m.anti_affinity(m.pod_term({"app": "a"}, HOSTNAME))},
    "affinity": {"affinity": m.affinity(m.pod_term({"app": "a"}, HOSTNAME))},
    "spread": {"topologySpreadConstraints": [m.spread({"app": "a"}, ZONE)]},
}


@pytest.mark.parametrize("depth", [Residents.MAX_DEPTH, 8])
@pytest.mark.parametrize("rule", RULES)
def test_victims_that_differ_in_number_start_and_budget_are_weighed_as_by_trying_every_node(rule, depth, monkeypatch):
    monkeypatch.setattr(Residents, "MAX_DEPTH", depth)
    monkeypatch.setattr(Residents, "_LEAST_DEPTH", 4)
    trials, select = [], search.select_victims
    monkeypatch.setattr(search, "select_victims", lambda *arguments: trials.append(1) or select(*arguments))
    rng = Random(f"{rule} {depth}")
    nodes, names = [f"n{i}" for i in range(10)], [f"p{i}" for i in range(75)]
    cluster = SlowVictims(*(node(name, cpu="6", memory="16Gi", zone=rng.choice("ab")) for name in nodes))
    cluster.send(*(resident(rng, name, nodes) for name in names))
    snapshot, victims = cluster.snapshot, []
    for number in range(40):
        cluster.send(resident(rng, rng.choice(names), nodes), random_budget(rng, names))
        size = {"cpu": f"{rng.randint(30, 55)}00m", "memory": f"{rng.randint(1, 12)}Gi", "priority": rng.randint(2, 5)}
        urgent = pod("urgent", uid=f"urgent-{number}", labels={"role": "urgent"}, **size, **RULES[rule])
        cluster.send(urgent)
        plan = cluster.engine.plan(cluster.state.pods["default/urgent"])
        found, feasible = refusals(plan, snapshot)
        among = search.resolvable(plan, found, snapshot) & ~feasible
        for row in filter(None, snapshot.rows):
            assert feasible[row.index] == (not objections(plan, row, snapshot))
        trials.clear()
        outcome = search.preempt(plan, among, snapshot)
        assert outcome == plain_preempt(plan, among, snapshot)
        if isinstance(outcome, Candidate):
            victims.append(len(outcome.victims))
            assert len(trials) == 1 or depth == 8 or rule in ("affinity", "spread")
        if number % 10 == 0:  # It holds room from now on, and its victims stay as terminating pods.
            cluster.attempt(pod(f"nominee-{number}", uid=f"nominee-{number}", labels={"app": "a"}, **size))
    assert len(victims) >= 10 and max(victims) > 2


def test_pods_that_share_a_parsed_spec_keep_the_namespace_and_the_label_values_that_their_terms_read():
    term = m.pod_term({"app": "web"}, matchLabelKeys=["revision"])

    def selector(namespace, **labels):
        manifest = pod("web", namespace=namespace, labels=labels, affinity=m.anti_affinity(term))
        return parse_manifest("Pod", manifest).shape.spec.pod_affinity.forbidden[0].pods

    first = selector("a", revision="1", index="0")
    assert selector("a", revision="1", index="1") is first
    assert selector("a", revision="2").labels[-1].values == ("2",)
    assert selector("b", revision="1").namespaces == ("b",)
    with pytest.raises(ValueError, match=r"metadata\.labels"):
        selector("a", revision="1", index="not valid")
