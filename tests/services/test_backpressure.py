"""The pod inbox closes while too many pods are pending."""

import pytest

from tests.support.manifests import node, pod

pytestmark = pytest.mark.server

FULL = {"error": {"code": 503, "err_code": 10077, "description": "too many pods are pending"}}


def fill(deployment, **more):
    """Returns the pods that were acknowledged."""
    acknowledged = []

    def is_refused():
        name = f"web-{len(acknowledged)}"
        answer = deployment.outside.offer("pods", pod(name, **more))
        if "seq" in answer:
            acknowledged.append(name)
        return answer == FULL

    deployment.wait("a refusal", is_refused)
    return acknowledged


@pytest.mark.parametrize("failover", [False, True], ids=["one queue", "across a failover"])
def test_a_closed_inbox_refuses_pods_passes_deletes_drops_nothing_and_opens_again(deploy, failover):
    deployment = deploy("--max-pending", 3).start_all()
    outside = deployment.outside
    # In one message, or the inbox might close before the last.
    outside.send({"kind": "List", "items": [pod("spare"), pod("web-0"), pod("web-1"), pod("web-2")]})
    first = deployment.active("queue")
    deployment.wait("the inbox to close", lambda: first.metric("asched_inbox_closed"))
    acknowledged = {"web-0", "web-1", "web-2", *fill(deployment)}
    if failover:
        deployment.start("queue")
        first.kill()
        assert "seq" not in outside.offer("pods", pod("refused"))
        deployment.wait("the successor to refuse", lambda: outside.offer("pods", pod("refused")) == FULL)

    outside.delete(pod("spare"))
    outside.event("spare", "Deleted")
    assert outside.rejections("pods", outside.store("pods", pod("BAD")))[0]["field"] == "metadata.name"
    assert outside.offer("pods", pod("refused")) == FULL

    outside.send(node("a"), pod("later"))
    outside.node_of("later")
    assert dict(outside.bindings()).keys() == acknowledged | {"later"}
    deployment.wait("the gauge to fall", lambda: not deployment.metric("queue", "asched_inbox_closed"))


def test_the_size_of_pending_pods_closes_the_inbox_too(deploy):
    deployment = deploy("--max-pending-mb", 1).start_all()
    metadata = {"annotations": {"asched.io/payload": "x" * 16_000}}
    for part in "ab":
        deployment.outside.send({"kind": "List", "items": [pod(f"{part}{n}", metadata=metadata) for n in range(40)]})
    deployment.wait("a refusal", lambda: deployment.outside.offer("pods", pod("a0", metadata=metadata)) == FULL)


def test_an_inbox_that_an_old_queue_closed_is_opened_again(deployment, outside):
    outside.send(node("a"))
    closed = outside.api("INFO", "PODS")["config"] | {"subjects": [f"{deployment.prefix}.side-door"]}
    assert "error" not in outside.api("UPDATE", "PODS", closed)
    outside.send(pod("web"))
    assert outside.node_of("web") == "a"


def test_streams_from_before_tenants_gain_their_subjects(deploy):
    deployment = deploy()
    outside, prefix = deployment.outside, deployment.prefix
    for stream, subjects in ("PODS", ["pods", "side-door"]), ("REJECTED", ["rejected"]):
        config = {"name": outside.stream_name(stream), "subjects": [f"{prefix}.{each}" for each in subjects]}
        assert "error" not in outside.api("CREATE", stream, config)
    deployment.start_all()
    outside.send(node("a"))
    outside.store("tenants.ml", {"kind": "List", "items": [pod("BAD"), pod("web")]})
    assert outside.node_of("web", "ml") == "a"
    assert [subject for _, subject, _ in outside.stored("REJECTED")] == [f"{prefix}.rejected", f"{prefix}.rejected.ml"]
