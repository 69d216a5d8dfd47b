import pytest

from asched.objects.names import check_name
from asched_services.bridge import events
from asched_services.bridge.conditions import failure_patch
from asched_services.bridge.stripping import Condition, SeenPod

EARLIER = "2020-01-01T00:00:00Z"
FULL = Condition("PodScheduled", "False", "Unschedulable", "full", EARLIER)


def waiting(key="default/web", **fields):
    return SeenPod(key, "uid", "7", pending=True, **fields)


@pytest.mark.parametrize(
    ("reason", "written"),
    [
        ("Unschedulable", "Unschedulable"),
        ("MissingObject", "Unschedulable"),
        ("Unsupported", "SchedulerError"),
        ("OverLimit", "OverLimit"),
    ],
)
def test_a_failure_is_written_with_kubernetes_reasons_and_only_onto_the_version_seen(reason, written):
    patch = failure_patch(waiting(), reason, "why", "")
    assert (patch["metadata"], patch["status"]["conditions"][0].reason) == ({"resourceVersion": "7"}, written)


def test_a_pod_that_already_says_so_is_not_patched():
    assert failure_patch(waiting(scheduled=FULL, nominated="a"), "Unschedulable", "full", "a") is None


def test_a_lost_nomination_is_cleared_and_the_time_of_transition_stays():
    patch = failure_patch(waiting(scheduled=FULL, nominated="a"), "Unschedulable", "full", "")
    assert patch["status"] == {"conditions": [FULL], "nominatedNodeName": None}


def test_an_event_keeps_within_the_api_servers_limits():
    event = events.manifest(waiting(f"default/{'a' * 235}-{'b' * 17}"), "FailedScheduling", "é" * 600, 2**61, "me")
    assert check_name(event["metadata"]["name"], "name")
    assert event["note"] == "é" * 510 + "..."
