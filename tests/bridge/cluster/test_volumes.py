"""Kubernetes' own controller binds the claims. The tests play the provisioner."""

import anyio
import pytest

from asched_services.bridge.api import NO_ANSWER, Api, ApiServerError
from asched_services.bridge.throttle import Lane
from tests.bridge.cluster.site import ours
from tests.support.manifests import (
    HOSTNAME,
    attachment,
    capacity,
    claim,
    csi_driver,
    csi_node,
    node,
    storage_class,
    volume,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"


def selected_node(kubernetes, manifest):
    return kubernetes.get(manifest)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(kubernetes, data, reach):
    reference = {key: kubernetes.get(data)["metadata"][key] for key in ("namespace", "name", "uid")}
    kubernetes.create(volume("made", storage_class="csi", nodes=[reach], claimRef=reference))


def test_a_claim_gets_the_smallest_volume_that_fits_and_the_pod_follows_it(site, kubernetes):
    sizes = {"tiny": "1Gi", "right": "5Gi", "huge": "50Gi"}
    volumes = [volume(name, size=size, storage_class="local", nodes=["b"]) for name, size in sizes.items()]
    data = claim("data", size="2Gi", storage_class="local")
    kubernetes.create(node("a"), node("b"), storage_class("local"), *volumes, data)
    for each in volumes:
        site.wait("the volumes", lambda each=each: kubernetes.get(each)["status"]["phase"] == "Available")
    site.bridge()
    kubernetes.create(db := ours("db", claims=["data"]))
    assert site.bound(db) == "b"
    assert kubernetes.get(data)["spec"]["volumeName"] == "right"


def test_a_pod_is_bound_only_once_its_claim_is_provisioned_even_across_a_kill(site, kubernetes):
    data, db = claim("data", storage_class="csi"), ours("db", claims=["data"])
    kubernetes.create(node("a"), storage_class("csi", provisioner="csi.example.com"), data, db)
    bridge = site.bridge()
    assert site.wait("the selected node", lambda: selected_node(kubernetes, data)) == "a"
    bridge.kill()
    site.bridge()
    kubernetes.create(later := ours("later"))
    site.bound(later)
    assert kubernetes.node_of(db) is None
    provision(kubernetes, data, "a")
    assert site.bound(db) == "a"
    assert site.deployment.outside.events("db", "Released") == []


def test_a_node_is_selected_once_it_has_both_the_capacity_and_a_slot(site, kubernetes):
    data, db = claim("data", storage_class="csi"), ours("db", claims=["data"])
    limit, attached = csi_node("a", 1), attachment("old-a", volume="old", node="a")
    limit["spec"]["drivers"][0]["nodeID"] = "a"
    driver, room = csi_driver(), capacity("a", storage_class="csi", size="1Gi", labels={HOSTNAME: "a"})
    classes = storage_class("csi", provisioner="csi.example.com"), driver
    kubernetes.create(node("a"), limit, *classes, volume("old"), attached, data, db)
    site.bridge()
    site.wait("the limit", lambda: "exceed max volume count" in kubernetes.condition(db).get("message", ""))
    kubernetes.remove(attached)
    kubernetes.create(room)
    assert site.wait("the selected node", lambda: selected_node(kubernetes, data)) == "a"
    for each in (limit, driver, room):
        kubernetes.remove(each)


def hold_conditions_until_the_node_is_selected_again():
    send, selections, again = Api.send, [], anyio.Event()

    async def send_late(self, lane, method, path, body=None):
        if lane == Lane.CONDITIONS:
            await again.wait()
        answer = await send(self, lane, method, path, body)
        if (lane, method) == (Lane.DECISIONS, "PATCH"):
            selections.append(path)
            if len(selections) == 2:
                again.set()
        return answer

    Api.send = send_late


def lose_the_answers_to_conditions():
    send = Api.send

    async def send_unanswered(self, lane, *request):
        answer = await send(self, lane, *request)
        if lane == Lane.CONDITIONS:
            raise ApiServerError(NO_ANSWER, "no answer")
        return answer

    Api.send = send_unanswered


@pytest.mark.parametrize(
    ("patch", "restart"),
    [
        pytest.param(hold_conditions_until_the_node_is_selected_again, False, id="the next binding comes first"),
        pytest.param(lose_the_answers_to_conditions, False, id="an answer is lost"),
        pytest.param(None, True, id="a predecessor selected the node"),
    ],
)
def test_a_pod_is_told_and_placed_anew_when_provisioning_fails_or_lands_out_of_reach(site, kubernetes, patch, restart):
    data, db = claim("data", storage_class="csi"), ours("db", claims=["data"])
    kubernetes.create(node("a"), storage_class("csi", provisioner="csi.example.com"), data, db)
    bridge = site.bridge(patch=patch)
    site.wait("the selected node", lambda: selected_node(kubernetes, data))
    if restart:
        bridge.stop()
        site.bridge()
    kubernetes.patch(data, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert "provisioning failed for claim default/data" in site.event(db, "FailedScheduling")
    site.wait("the node to be selected again", lambda: selected_node(kubernetes, data))
    kubernetes.create(node("b"))
    provision(kubernetes, data, "b")
    assert site.bound(db) == "b"
