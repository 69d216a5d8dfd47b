from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest
from asched.objects.parse.queues import QueueSpec
from conformance.control_plane import collection_url
from tests.bridge.cluster.site import ours
from tests.support.manifests import node, pod
from tests.support.sharing import gang, in_queue, queue

WHOLE = {"parent": "a.b", "weight": 0.5, "quota": {"cpu": "1.5"}, "limit": {"cpu": 2, "memory": "1Gi"}}
WRONG = [{"weight": 0}, {"weight": 2e6}, {"parent": "team"}, {"parent": "A"}, {"namespaces": ["a.b"]}]
WRONG += [{"limit": {"cpu": amount}} for amount in ("lots", "-1", -1, "1GB")]


def test_the_definition_of_queue_takes_what_asched_takes(control_plane):
    def verdicts(made):
        try:
            parsed = parse_manifest("Queue", made)
        except InvalidError:
            parsed = None
        return control_plane.request("POST", f"{collection_url(made)}?dryRun=All", made)[0] < 300, parsed is not None

    for made in (queue("team"), queue("team", **WHOLE, namespaces=["ml"])):
        assert verdicts(made) == (True, True)
    for made in (queue("q" * 64), *(queue("team", **spec) for spec in WRONG)):
        assert verdicts(made) == (False, False), made
    definition = control_plane.call("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/queues.asched.io")
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert set(schema["properties"]["spec"]["properties"]) == set(QueueSpec.__struct_fields__)


def test_a_queue_or_a_group_that_asched_cannot_read_says_so_and_holds_its_pods(site, kubernetes):
    team = queue("team", limits={"cpu": 1}, namespaces=["default"])
    group, *members = gang("job", 1, schedulerName="asched", labels=in_queue("open"), namespace="default")
    group["spec"]["minMember"] = -1
    kubernetes.create(node("a"), team, queue("open"), large := ours("large", cpu="2"), *members)
    site.bridge()
    site.waiting(members[0], "not found")
    kubernetes.create(group)
    assert "unknown field limits" in site.event(team, "Refused")
    assert "spec.minMember" in site.event(group, "Refused")
    assert site.waiting(large, 'cannot read Queue "team"')["reason"] == "OverLimit"
    site.waiting(members[0], 'cannot read PodGroup "job"')

    kubernetes.patch(team, {"spec": {"limits": None, "limit": {"cpu": 2}}})
    kubernetes.patch(group, {"spec": {"minMember": 1}})
    assert [site.bound(each) for each in (large, *members)] == ["a", "a"]
    kubernetes.create(more := ours("more", cpu="1"))
    assert site.waiting(more, "uses 2 of its limit of 2 cpu")["reason"] == "OverLimit"


def test_a_queue_reclaims_its_quota(site, kubernetes):
    borrower = ours("borrower", cpu="1", node="a", labels=in_queue("b"))
    kubernetes.create(node("a", cpu="1"), queue("a", quota={"cpu": 1}), queue("b"), borrower)
    kubernetes.create(owner := ours("owner", cpu="1", labels=in_queue("a")))
    site.bridge()
    site.wait("the victim's deletion", lambda: kubernetes.deleting(borrower))
    assert kubernetes.condition(borrower, "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert site.event(borrower, "Preempted") == "Reclaimed by a queue that is within its quota on node a"
    kubernetes.remove(borrower)
    assert site.bound(owner) == "a"


def test_a_reservation_is_no_nomination_and_clears_one_that_has_ended(open_site, kubernetes):
    site = open_site(profiles=[])
    kubernetes.create(node("a", cpu="2"), pod("running", cpu="1", node="a", activeDeadlineSeconds=600))
    kubernetes.create(large := pod("large", cpu="2", schedulerName="asched-batch"))
    kubernetes.patch(large, {"status": {"nominatedNodeName": "a"}}, "/status")
    site.bridge("--scheduler-name", "asched-batch")
    assert site.waiting(large, "Insufficient cpu")["reason"] == "Unschedulable"
    site.wait("the reservation", lambda: site.ask("pods", name="large")[0]["status"].get("reservedNodeName") == "a")
    site.wait("the nomination to end", lambda: "nominatedNodeName" not in kubernetes.get(large)["status"])
