from tests.support.clusters import scheduler_with
from tests.support.manifests import affinity, anti_affinity, manifest, node, pod, pod_term

OUTSIDE_PROD = {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}
DB = {"app": "db"}
TERM = pod_term(DB, namespaceSelector=OUTSIDE_PROD)
CLUSTER = node("a"), node("b"), manifest("Namespace", "prod", labels={"env": "prod"})


def test_in_the_incoming_pods_terms_a_selector_that_only_excludes_selects_every_namespace():
    scheduler = scheduler_with(*CLUSTER, pod("db", namespace="prod", labels=DB, node="a"))
    assert scheduler.explain(pod("near", affinity=affinity(TERM))).feasible == ["a"]
    assert scheduler.explain(pod("away", affinity=anti_affinity(TERM))).feasible == ["b"]


def test_in_a_placed_pods_terms_it_excludes_as_written():
    scheduler = scheduler_with(*CLUSTER, pod("away", affinity=anti_affinity(TERM), node="a"))
    assert scheduler.explain(pod("db", namespace="prod", labels=DB)).feasible == ["a", "b"]
    assert scheduler.explain(pod("db", labels=DB)).feasible == ["b"]
