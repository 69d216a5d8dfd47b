from uuid import uuid4

import anyio
import pytest

from asched.bus.client import Client
from asched.bus.messages import OWNER_HEADER
from asched_services.bridge.ownership import Claim
from tests.bridge.cluster.site import ours
from tests.support.manifests import manifest, node, pod

PAYLOAD = {"annotations": {"asched.io/payload": "work"}}


def owner(site):
    """Once all that is stored has taken effect."""
    outside = site.deployment.outside
    query = {"after": {"pods": outside.state("PODS")["last_seq"], "nodes": outside.state("NODES")["last_seq"]}}
    subject = f"{site.deployment.prefix}.query.status"
    return site.wait("the status", lambda: (found := outside.request(subject, query)).get("queue") and found)["owner"]


def disown(site):
    async def call():
        async with Client(site.deployment.server.url, prefix=site.deployment.prefix) as client:
            await client.disown()

    anyio.run(call)


def fill_without_a_claim(site, *manifests):
    """As the first release's bridge did."""
    site.deployment.outside.send(*map(site.kubernetes.get, (manifest("Namespace", "kube-system"), *manifests)))


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_it_writes_nothing_to_the_prefix_of_a_fleet(site, options):
    outside = site.deployment.outside
    outside.send(node("edge"), pod("job"))
    cause = site.start_bridge(*options).cause_of_end()
    assert "Pod default/job" in cause and "--prefix" in cause
    assert [outside.state(inbox)["last_seq"] for inbox in ("PODS", "NODES")] == [1, 1]


def test_it_claims_an_empty_prefix_and_the_input_of_others_is_rejected(site, kubernetes):
    site.bridge("--dry-run")
    assert owner(site) == f"kubernetes/{kubernetes.get(manifest('Namespace', 'kube-system'))['metadata']['uid']}"
    outside = site.deployment.outside
    for subject, sent in (("pods", pod("job")), ("nodes", node("edge"))):
        assert owner(site) in outside.rejections(subject, outside.store(subject, sent))[0]["error"]


def let_a_node_slip_in():
    tell = Claim._tell

    async def tell_late(self, header):
        if header == OWNER_HEADER:
            await self._client.apply(node("edge"))
        return await tell(self, header)

    Claim._tell = tell_late


def test_it_gives_the_claim_up_if_something_slipped_in(site):
    assert "Node edge" in site.start_bridge(patch=let_a_node_slip_in).cause_of_end()
    site.deployment.outside.send(node("later"))
    assert (owner(site), site.held("Node")) == ("", {"edge", "later"})


def be_another_cluster():
    init = Claim.__init__

    def init_elsewhere(self, connection, names, client, mirror):
        mirror.objects["Namespace"]["kube-system"].uid = "another"
        init(self, connection, names, client, mirror)

    Claim.__init__ = init_elsewhere


def test_it_leaves_the_prefix_of_another_cluster_alone(site):
    site.bridge(patch=be_another_cluster).stop()
    stored = site.deployment.outside.state("PODS")["last_seq"]
    assert "belongs to 'kubernetes/another'" in site.start_bridge().cause_of_end()
    assert site.deployment.outside.state("PODS")["last_seq"] == stored


def test_it_takes_over_what_a_bridge_of_this_cluster_filled_without_a_claim(site, kubernetes):
    kubernetes.create(*(earlier := [node("a", cpu="1"), node("gone"), pod("gone", cpu="1", node="a")]))
    fill_without_a_claim(site, *earlier)
    kubernetes.remove(*earlier[1:])
    kubernetes.create(web := ours("web", cpu="1"))
    site.bridge()
    assert (site.bound(web), site.held("Node"), site.held("Pod")) == ("a", {"a"}, {"web"})


@pytest.mark.parametrize(
    "stranger",
    [
        pytest.param(node("job"), id="no uid"),
        pytest.param(pod("job"), id="a uid from intake"),
        pytest.param(pod("job", uid="job-1"), id="a uid of its own"),
        pytest.param(pod("job", uid=str(uuid4()), metadata=PAYLOAD), id="a payload"),
    ],
)
def test_it_does_not_take_that_over_if_a_fleet_is_there_too(site, stranger):
    fill_without_a_claim(site)
    site.deployment.outside.send(stranger)
    assert "job (1 in all)" in site.start_bridge().cause_of_end()
    assert (owner(site), site.held(stranger["kind"])) == ("", {"job"})


def test_it_does_not_take_over_what_a_bridge_of_another_cluster_filled(site):
    site.deployment.outside.send(manifest("Namespace", "kube-system", uid=str(uuid4())))
    assert "Namespace kube-system" in site.start_bridge().cause_of_end()


@pytest.mark.parametrize("busy", [False, True])
def test_it_stops_when_its_claim_ends_and_does_not_claim_again(site, kubernetes, busy):
    bridge = site.bridge()
    bridge.supervised = False
    disown(site)
    if busy:
        kubernetes.create(node("a"), ours("web"))
    assert "no longer owns" in bridge.cause_of_end()
    site.deployment.outside.send(node("edge"), pod("job"))
    assert (owner(site), site.held("Node"), site.held("Pod")) == ("", {"edge"}, {"job"})
