import copy

import pytest

from asched.workloads import templates
from asched_services.manifests import Document, InputError, Source, expand

KINDS = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet"]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def workload(kind, name="web", pod_spec=None, status=None, **spec):
    template = {
        "metadata": {"labels": {"app": "web"}, "annotations": {"asched.io/payload": "run"}},
        "spec": {"containers": [{"name": "app", "image": "nginx"}]} | (pod_spec or {}),
    }
    selector = {"app": "web"} if kind == "ReplicationController" else {"matchLabels": {"app": "web"}}
    return {
        "apiVersion": {"ReplicationController": "v1", "Job": "batch/v1"}.get(kind, "apps/v1"),
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"selector": selector, "template": template} | spec,
        "status": status or {},
    }


def node(name):
    return {"kind": "Node", "metadata": {"name": name}}


def owned(kind, owner_kind, owner_name="web", namespace="shop", **labels):
    owners = [{"kind": owner_kind, "name": owner_name}]
    return {
        "kind": kind,
        "metadata": {"name": "x", "namespace": namespace, "labels": labels, "ownerReferences": owners},
    }


def expanded(*manifests, nodes=()):
    documents = [Document(manifest, Source("in.yaml", line)) for line, manifest in enumerate(manifests, 1)]
    return [document.manifest for document in expand(documents, nodes=nodes).documents]


def pods(*manifests, **options):
    return [manifest for manifest in expanded(*manifests, **options) if manifest.get("kind") == "Pod"]


def names(manifests):
    return [manifest["metadata"]["name"] for manifest in manifests]


def pinned_nodes(daemons):
    terms = [pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] for pod in daemons]
    return [term["matchFields"][0]["values"][0] for (term,) in terms]


@pytest.mark.parametrize(
    ("kind", "kinds", "owner_kind"),
    [
        ("Deployment", ["ReplicaSet", "Pod"], "ReplicaSet"),
        ("ReplicaSet", ["ReplicaSet", "Pod"], "ReplicaSet"),
        ("ReplicationController", ["ReplicationController", "Pod"], "ReplicationController"),
        ("StatefulSet", ["StatefulSet", "Pod"], "StatefulSet"),
        ("Job", ["Pod"], "Job"),
        ("DaemonSet", ["Pod"], "DaemonSet"),
    ],
)
def test_a_workload_gives_one_pod_by_default_made_from_its_template(kind, kinds, owner_kind):
    result = expanded(workload(kind), nodes=[node("a")])
    assert [manifest["kind"] for manifest in result] == kinds
    metadata, spec = result[-1]["metadata"], result[-1]["spec"]
    assert (metadata["namespace"], metadata["labels"]["app"]) == ("shop", "web")
    assert metadata["annotations"] == {"asched.io/payload": "run"}
    assert [(owner["kind"], owner["controller"]) for owner in metadata["ownerReferences"]] == [(owner_kind, True)]
    assert spec["containers"] == [{"name": "app", "image": "nginx"}]
    assert "uid" not in metadata


@pytest.mark.parametrize("kind", KINDS[:4])
@pytest.mark.parametrize("replicas", [0, 3])
def test_there_is_a_pod_for_each_replica(kind, replicas):
    assert len(set(names(pods(workload(kind, replicas=replicas))))) == replicas


def test_names_are_the_same_in_every_release():
    result = pods(*(workload(kind) for kind in KINDS), node("a"))
    assert names(result) == ["web-643e9-0", "web-09a07-0", "web-71945-0", "web-0", "web-c93ae-0", "web-4e9be-a"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_template_keeps_its_pod_names(kind):
    edited = workload(kind, pod_spec={"priorityClassName": "high"})
    assert names(pods(edited, node("a"))) == names(pods(workload(kind), node("a")))


@pytest.mark.parametrize("kind", KINDS)
def test_expanding_again_changes_nothing(kind):
    once = expanded(workload(kind), node("a"))
    assert expanded(workload(kind), node("a")) == once
    assert expanded(*once) == once


@pytest.mark.parametrize("kind", KINDS)
def test_pods_share_nothing_with_each_other_or_the_input(kind):
    manifest = workload(kind, replicas=2, parallelism=2, pod_spec={"tolerations": [], "affinity": {}})
    before = copy.deepcopy(manifest)
    first, second = pods(manifest, node("a"), node("b"))
    first["spec"]["containers"][0]["image"] = "other"
    assert second["spec"]["containers"][0]["image"] == "nginx"
    assert manifest == before


def test_long_names_stay_valid_and_distinct():
    long = [workload(kind, name="a" * 250 + end) for kind in ("Deployment", "DaemonSet") for end in "12"]
    result = names(pods(*long, node("n" * 253)))
    assert len(set(result)) == 4
    assert max(map(len, result)) <= 253


def test_a_deployments_replica_set_owns_and_selects_its_pods():
    replica_set, pod = expanded(workload("Deployment"))
    assert pod["metadata"]["ownerReferences"][0]["name"] == replica_set["metadata"]["name"]
    assert replica_set["metadata"]["ownerReferences"][0]["name"] == "web"
    assert replica_set["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    _, edited = expanded(workload("Deployment", pod_spec={"hostNetwork": True}))
    assert edited["metadata"]["labels"]["pod-template-hash"] != pod["metadata"]["labels"]["pod-template-hash"]


@pytest.mark.parametrize("kind", KINDS[1:5])
def test_a_workload_whose_pods_are_in_the_input_is_not_expanded(kind):
    pod = owned("Pod", kind)
    assert pods(workload(kind), pod, node("a")) == [pod]
    assert pods(workload(kind), {"type": "ADDED", "object": pod}, node("a")) == []


@pytest.mark.parametrize(
    "other",
    [owned("Pod", "Job", namespace="other"), owned("Pod", "Job", "other"), owned("Pod", "ReplicaSet")],
    ids=["namespace", "name", "kind"],
)
def test_the_pods_of_another_owner_do_not_count(other):
    assert len(pods(workload("Job"), other)) == 2


def test_a_deployment_whose_replica_set_is_in_the_input_is_expanded_once():
    replica_set = workload("ReplicaSet", replicas=2) | owned("ReplicaSet", "Deployment")
    result = expanded(workload("Deployment", replicas=2), replica_set)
    assert [manifest["kind"] for manifest in result] == ["Pod", "Pod", "ReplicaSet"]


def test_a_deployment_knows_its_pods_in_a_dump_without_replica_sets():
    pod = owned("Pod", "ReplicaSet", "web-5d9c", **{"pod-template-hash": "5d9c"})
    assert expanded(workload("Deployment"), pod) == [pod]


def test_of_a_workload_given_twice_the_later_counts():
    assert len(pods(workload("Deployment", replicas=5), workload("Deployment", replicas=2))) == 2


def test_a_workload_being_deleted_gets_no_pods():
    manifest = workload("ReplicaSet")
    manifest["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    assert pods(manifest) == []


CLAIMS = [{"metadata": {"name": "data"}, "spec": {"storageClassName": "fast"}}]


def test_a_stateful_pod_has_its_ordinal_and_follows_its_claims():
    volumes = [{"name": "data", "emptyDir": {}}, {"name": "tmp", "emptyDir": {}}]
    manifest = workload(
        "StatefulSet", pod_spec={"volumes": volumes}, volumeClaimTemplates=CLAIMS, ordinals={"start": 4}
    )
    _, claim, pod = expanded(manifest)
    assert claim == {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data-web-4", "namespace": "shop", "labels": {"app": "web"}},
        "spec": {"storageClassName": "fast"},
    }
    labels = pod["metadata"]["labels"]
    assert (labels["statefulset.kubernetes.io/pod-name"], labels["apps.kubernetes.io/pod-index"]) == ("web-4", "4")
    assert pod["spec"]["volumes"] == [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data-web-4"}},
        volumes[1],
    ]


def test_a_claim_in_the_input_is_not_overwritten():
    bound = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data-web-0", "namespace": "shop"}}
    result = expanded(bound, workload("StatefulSet", volumeClaimTemplates=CLAIMS, replicas=2))
    assert names(result) == ["data-web-0", "web", "web-0", "data-web-1", "web-1"]


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"parallelism": 3}, 3),
        ({"completions": 10}, 1),
        ({"parallelism": 5, "completions": 2}, 2),
        ({"parallelism": 5, "completions": 6, "status": {"succeeded": 4}}, 2),
        ({"parallelism": 5, "status": {"succeeded": 1}}, 0),
        ({"suspend": True}, 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "False"}]}}, 1),
    ],
)
def test_a_job_gives_the_pods_that_would_run_now(fields, count):
    assert len(pods(workload("Job", **fields))) == count


def test_an_indexed_job_runs_its_first_unfinished_indexes():
    status = {"succeeded": 4, "completedIndexes": "0,2-4"}
    result = pods(workload("Job", completionMode="Indexed", completions=9, parallelism=3, status=status))
    assert [pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] for pod in result] == ["1", "5", "6"]


def test_a_jobs_pods_are_labelled_with_it_unless_its_selector_is_manual():
    labels = pods(workload("Job"))[0]["metadata"]["labels"]
    assert labels["job-name"] == labels["batch.kubernetes.io/job-name"] == "web"
    assert pods(workload("Job", manualSelector=True))[0]["metadata"]["labels"] == {"app": "web"}


def test_daemons_are_judged_by_their_own_affinity_then_pinned_to_the_nodes_that_fit():
    own = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]}

    def with_gpu(name, **spec):
        return {"kind": "Node", "metadata": {"name": name, "labels": {"gpu": "1"}}, "spec": spec}

    tainted = with_gpu("d", taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    manifest = workload("DaemonSet", pod_spec={"affinity": {"nodeAffinity": {REQUIRED: own}}})
    result = pods(manifest, with_gpu("a"), node("b"), tainted, nodes=[with_gpu("a"), with_gpu("c", unschedulable=True)])
    assert pinned_nodes(result) == ["a", "c"]


def test_daemons_follow_the_watch_events_of_nodes():
    events = [{"type": type, "object": node(name)} for type, name in (("ADDED", "a"), ("ADDED", "b"), ("DELETED", "a"))]
    assert pinned_nodes(pods(workload("DaemonSet"), *events)) == ["b"]


def test_nodes_added_to_a_dump_get_their_daemons():
    running = owned("Pod", "DaemonSet") | {"spec": {"nodeName": "a"}}
    (pending,) = pods(workload("DaemonSet"), node("b"))
    result = pods(running, pending, workload("DaemonSet"), nodes=[node("a"), node("b"), node("new")])
    assert pinned_nodes(result[2:]) == ["new"]


def test_daemons_tolerate_node_conditions_without_a_time_limit():
    brief = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}
    (pod,) = pods(workload("DaemonSet", pod_spec={"hostNetwork": True, "tolerations": [brief]}), node("a"))
    tolerations = pod["spec"]["tolerations"]
    assert [toleration["key"].removeprefix("node.kubernetes.io/") for toleration in tolerations] == [
        "not-ready",
        "unreachable",
        "disk-pressure",
        "memory-pressure",
        "pid-pressure",
        "unschedulable",
        "network-unavailable",
    ]
    assert "tolerationSeconds" not in tolerations[0]


def test_everything_else_passes_through_even_if_malformed():
    others = [
        {"kind": "ConfigMap"},
        {"kind": "Job", "apiVersion": "batch.volcano.sh/v1alpha1", "spec": {"tasks": []}},
        {"kind": "Pod", "metadata": {"name": [], "ownerReferences": ["x"]}},
        {"kind": "Node", "metadata": "x"},
        {"type": "ADDED", "object": 3},
    ]
    assert expanded(*others) == others


def test_pods_point_at_their_workloads_line():
    source = Source("in.yaml", 7)
    result = expand([Document(workload("Deployment"), source)]).documents
    assert [document.source for document in result] == [source, source]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (workload("Deployment", replicas="3"), "spec.replicas: expected int, got str"),
        (workload("Deployment", replicas=-1), "spec.replicas: expected int >= 0"),
        (workload("Deployment", replicas=10**9), "spec.replicas: expected int <= 150000"),
        (workload("Deployment", name=""), "metadata.name: is required"),
        (workload("Deployment", template={}), "spec.template.spec: is required"),
        (workload("Deployment", selector={"matchLabels": {"app": "db"}}), "spec.selector: does not match"),
        (workload("Deployment", selector={"matchLabels": "app"}), "spec.selector: expected object, got str"),
        (workload("DaemonSet", pod_spec={"tolerations": {}}), "spec.template.spec.tolerations: expected array"),
        (workload("Job", completionMode="Indexed", parallelism=2), "spec.completions: is required"),
        (workload("StatefulSet", volumeClaimTemplates=[{"spec": {}}]), "spec.volumeClaimTemplates[0].metadata.name"),
    ],
)
def test_a_bad_workload_is_refused_with_its_line_and_field(manifest, message):
    with pytest.raises(InputError) as caught:
        expanded(node("a"), manifest)
    subject = f"{manifest['kind']} {manifest['metadata']['name']}".strip()
    assert str(caught.value).startswith(f"in.yaml:2: {subject}: {message}")


@pytest.mark.parametrize(
    ("manifests", "message"),
    [
        (
            [workload("Deployment", f"web-{number}", replicas=150_000) for number in range(100)],
            "in.yaml:4: Deployment web-3: with it, workloads expand to 600,000 pods; the limit is 500,000",
        ),
        ([workload("Job", pod_spec={"volumes": [{}] * 1000}, parallelism=150_000)], "bytes; the limit is 268,435,456"),
        (
            [
                workload(
                    "StatefulSet", replicas=20_000, volumeClaimTemplates=[{"metadata": {"name": "a"}, "spec": {}}] * 200
                )
            ],
            "bytes; the limit is 268,435,456",
        ),
        (
            [*(node(f"n{number}") for number in range(300)), workload("DaemonSet", pod_spec={"hostname": "x" * 2**20})],
            "bytes; the limit is 268,435,456",
        ),
    ],
    ids=["pods", "a large template", "claims", "daemons"],
)
def test_too_large_an_expansion_is_refused_before_any_pod_is_made(monkeypatch, manifests, message):
    made = []
    monkeypatch.setattr(templates, "_copy", lambda manifest: made.append(manifest) or manifest)
    with pytest.raises(InputError, match=message):
        expanded(*manifests)
    assert len(made) <= 1  # A DaemonSet makes one pod to try on the nodes.
