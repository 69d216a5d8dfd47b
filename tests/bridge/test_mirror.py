import json

from asched_services.bridge.mirror import Mirror, Stage
from asched_services.bridge.publishing import MESSAGE_BYTES, messages
from asched_services.bridge.stripping import Seen, SeenPod


def seen(key, *, uid="1", version="1", pending=False, padding=""):
    manifest = json.dumps({"put": key, "uid": uid, "padding": padding}).encode()
    return SeenPod(key, uid, version, manifest, pending=pending)


def told(mirror, backlog=None):
    backlog = backlog or mirror.take_backlog()
    sent = [message for stage in Stage for message, _ in messages(mirror, stage, list(backlog[stage]))]
    items = [item for message in sent for item in json.loads(message)["items"]]
    return [item.get("put") or "-" + item["object"]["metadata"]["name"] for item in items]


def mirror_of(*pods):
    mirror = Mirror()
    mirror.replace("Pod", pods)
    mirror.take_backlog()
    return mirror


def test_pending_pods_are_told_last_and_what_frees_room_after_what_takes_it():
    mirror = mirror_of(seen("d/leaving"))
    mirror.put("Pod", seen("d/pending", pending=True))
    mirror.remove("Pod", "d/leaving")
    mirror.put("Pod", seen("d/running"))
    mirror.put("Node", seen("node"))
    assert told(mirror) == ["node", "d/running", "-leaving", "d/pending"]


def test_a_new_list_tells_only_what_changed_or_vanished():
    mirror = mirror_of(seen("d/same"), seen("d/replaced"), seen("d/vanished"), seen("d/foreign"))
    mirror.replace("Pod", [seen("d/same", version="2"), seen("d/replaced", uid="2"), Seen("d/foreign", "2", "2")])
    assert told(mirror) == ["d/replaced", "-foreign", "-vanished"]


def test_a_comparison_retells_what_asched_lacks_has_wrong_or_should_not_have():
    mirror = mirror_of(seen("d/right"), seen("d/lacking"), seen("d/wrong"))
    mirror.compare_with("Pod", {"d/right": "1", "d/wrong": "0", "d/extra": "1"})
    assert told(mirror) == ["d/lacking", "d/wrong", "-extra"]


def test_a_pod_that_returns_while_its_deletion_waits_is_told_once_in_its_new_stage():
    mirror = mirror_of(seen("d/web"))
    mirror.remove("Pod", "d/web")
    backlog = mirror.take_backlog()
    mirror.put("Pod", seen("d/web", uid="2", pending=True))
    assert (told(mirror, backlog), told(mirror)) == ([], ["d/web"])


def test_what_is_given_back_goes_ahead_of_what_came_meanwhile():
    mirror = Mirror()
    mirror.put("Pod", seen("d/first", pending=True))
    backlog = mirror.take_backlog()
    mirror.put("Pod", seen("d/second", pending=True))
    mirror.give_back(backlog)
    assert told(mirror) == ["d/first", "d/second"]


def test_messages_are_cut_by_size():
    pods = [seen(f"d/{index}", padding="x" * (MESSAGE_BYTES // 2)) for index in range(5)]
    cuts = messages(mirror_of(*pods), Stage.PRESENT, [("Pod", each.key) for each in pods])
    assert [done for _, done in cuts] == [2, 4, 5]
