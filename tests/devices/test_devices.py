"""Whole GPUs and fractions: who gets which device."""

import json
from itertools import count

import pytest

from asched import Scheduler
from asched.bus.jetstream.streams import Message
from asched.bus.messages import binding_annotations, decision_message
from asched.bus.names import Names
from asched.bus.recovery import _adoptions
from asched.objects.devices import device_assignments
from asched.queue import offers
from asched.snapshot.devices import layout_of
from asched.snapshot.snapshot import Snapshot
from asched.state.records import BINDER, Adopt, Bind, Outcome
from tests.support import manifests as m
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import GPU
from tests.support.rig import Rig, deleted

AMD = "amd.com/gpu"
NAMES = (f"pod-{number}" for number in count())


def cluster(*manifests, config=None):
    scheduler = Scheduler(config)
    for each in manifests:
        scheduler.apply(each)
    return scheduler


def given(scheduler, *asks):
    """The devices of a new pod for each."""
    return ["".join(scheduler.schedule(gpu_pod(next(NAMES), ask)).devices.get(GPU, "-")) for ask in asks]


def told(rig, name):
    return "".join(json.loads(binding_annotations(rig[name], 1).get("asched.io/devices", "{}")).get(GPU, "-"))


@pytest.mark.parametrize(
    ("gpus", "asks", "devices"),
    [
        pytest.param(4, [1, 2, 2, 1], ["0", "12", "-", "3"], id="whole devices are given once"),
        pytest.param(2, [0.5, 0.5, 0.5, 0.501], ["0", "0", "1", "-"], id="shares add up to 1"),
        pytest.param(2, [0.001, 2, 1], ["0", "-", "1"], id="a shared device is not free for a whole request"),
        pytest.param(2, [0.6, 0.6, 0.5], ["0", "1", "-"], id="a share is never split"),
        pytest.param(3, [0.5, 0.7, 0.3], ["0", "1", "1"], id="a share takes the fullest device that has room"),
        pytest.param(1, [0.1] * 11, [*"0" * 10, "-"], id="ten tenths are exactly one"),
    ],
)
def test_pods_get_devices(gpus, asks, devices):
    assert given(cluster(gpu_node("a", gpus)), *asks) == devices


def test_a_pod_without_gpus_gets_no_devices():
    assert cluster(gpu_node("a", 1)).schedule(m.pod("web")) == ("a", {})


def test_devices_are_free_again_when_their_pod_goes():
    scheduler = cluster(gpu_node("a", 2))
    scheduler.schedule(first := gpu_pod("first", 0.5))
    assert given(scheduler, 1, 1) == ["1", "-"]
    assert scheduler.schedule(first).devices == {GPU: ["0"]}
    scheduler.delete(first)
    assert given(scheduler, 1) == ["0"]


def test_a_fraction_is_of_the_nodes_kind_of_gpu_unless_it_names_one():
    scheduler = cluster(m.node("a", resources={AMD: "1"}))
    assert scheduler.schedule(gpu_pod("any", 0.5)).devices == {AMD: ["0"]}
    assert scheduler.schedule(gpu_pod("cuda", 0.5, annotations={"asched.io/gpu-resource": GPU})).node is None


def test_the_configuration_names_further_device_resources():
    tpu = "example.com/tpu"
    node, whole = m.node("a", resources={tpu: "2"}), m.pod("whole", resources={tpu: "1"})
    part = gpu_pod("part", 0.5, annotations={"asched.io/gpu-resource": tpu})
    assert cluster(node).schedule(whole) == ("a", {})
    assert "deviceResources" in cluster(node).explain(part).message
    scheduler = cluster(node, config=m.configuration(deviceResources=[tpu]))
    assert [scheduler.schedule(each).devices for each in (whole, part)] == [{tpu: ["0"]}, {tpu: ["1"]}]
    with pytest.raises(ValueError, match=r"deviceResources\[0\]"):
        Scheduler(m.configuration(deviceResources=["cpu"]))


def test_a_profile_that_lists_its_own_filters_still_keeps_devices_apart():
    config = m.configuration(m.profile(filter={"disabled": [{"name": "*"}]}))
    assert given(cluster(gpu_node("a", 1), config=config), 0.6, 0.6, 1) == ["0", "-", "-"]


def test_a_request_for_a_vast_number_of_devices_is_only_counted():
    assert cluster(gpu_node("a", 10**15)).schedule(gpu_pod("all", 10**14)) == ("a", {})


@pytest.mark.parametrize("text", ["0.25", ".25", "0.2500", " 0.25\n"])
def test_a_fraction_is_read_in_any_decimal_spelling(text):
    scheduler = cluster(gpu_node("a", 1), gpu_pod("first", text, node="a"))
    assert given(scheduler, 0.751, 0.75) == ["-", "0"]


@pytest.mark.parametrize(
    ("pod", "cause"),
    [
        *((gpu_pod("p", text), "is not a number") for text in ("", ".", "half", "-0.5", "nan", "250m", "0,5")),
        *((gpu_pod("p", text), "must be from 0.001 to 1") for text in ("0", "0.000", "1.001", "2")),
        (gpu_pod("p", "0.0005"), "finer than a thousandth"),
        (gpu_pod("p", 1, annotations={"asched.io/gpu-fraction": "0.5"}), "cannot be combined with a request"),
        (gpu_pod("p", 0, annotations={"asched.io/gpu-fraction": 0.5}), "must be a string"),
        (gpu_pod("p", 1, node="a", annotations={"asched.io/devices": '{"x/y": ["first"]}'}), "is not JSON such as"),
    ],
)
def test_a_bad_annotation_is_rejected_with_its_cause(pod, cause):
    with pytest.raises(ValueError, match=rf"metadata.annotations\[asched.io/.*{cause}"):
        Scheduler().apply(pod)


def test_pods_that_came_with_a_node_hold_devices():
    scheduler = cluster(gpu_pod("whole", 2, node="a"), gpu_pod("part", 0.7, node="a"), gpu_node("a", 4))
    assert given(scheduler, 2, 1, 0.4, 0.3) == ["-", "1", "-", "0"]


def test_a_pod_that_came_with_a_node_holds_the_devices_that_it_states():
    stated = {"asched.io/devices": json.dumps({GPU: ["0", "2"]})}
    assert given(cluster(gpu_node("a", 4), gpu_pod("there", 2, node="a", annotations=stated)), 2) == ["13"]


def test_no_pod_takes_over_a_device_that_another_was_told_of():
    scheduler = cluster(gpu_node("a", 2))
    assert given(scheduler, 0.7) == ["0"]
    scheduler.apply(gpu_pod("late", 0.4, node="a", annotations={"asched.io/devices": json.dumps({GPU: ["0"]})}))
    assert given(scheduler, 0.6, 0.3, 0.001) == ["1", "0", "-"]


def test_a_pod_that_is_sent_again_with_less_keeps_its_devices():
    rig = Rig(gpu_node("a", 2), gpu_pod("first", 2))
    rig.settle()
    rig.send(gpu_pod("first", 1), gpu_pod("second", 1))
    rig.settle()
    assert (told(rig, "first"), rig["second"].node) == ("01", "")


def test_a_node_that_reports_fewer_gpus_than_are_in_use_takes_no_more():
    scheduler = cluster(gpu_node("a", 3))
    assert given(scheduler, 0.6, 0.6, 0.6) == ["0", "1", "2"]
    scheduler.apply(gpu_node("a", 2))
    assert given(scheduler, 0.1, 1) == ["-", "-"]


def test_every_process_finds_the_same_holders_whatever_it_has_seen():
    rig = Rig(gpu_node("a", 8), gpu_pod("gone", 2, node="a"), gpu_pod("old", 2), gpu_pod("adopted", 0.5))
    rig.append(BINDER, Outcome("", 0, 0, [(Bind("default/old", rig["old"].uid, "a"),)], 1))  # As format 1 has it.
    rig.append(BINDER, Adopt("default/adopted", rig["adopted"].uid, "a", 2, "", device_assignments({GPU: ["7"]})))
    rig.send(gpu_pod("z", 0.6, node="a"), gpu_pod("y", 0.7, node="a"), gpu_pod("new", 1))
    rig.settle()
    rig.send(deleted("Pod", "gone"))
    restarted = Snapshot(rig.state.catalog)
    restarted.apply((None, each) for each in reversed(rig.state.objects()))
    first, second = (
        sorted(layout_of(each.row_named["a"], GPU).all_holders()) for each in (rig.binder.snapshot, restarted)
    )
    assert first == second
    assert len({device for device, _, _ in first}) == len(first) == 6
    assert {(7, "default/adopted", 500), (int(told(rig, "new")), "default/new", 1000)} < set(first)


def test_a_binding_that_log_has_lost_is_adopted_with_its_devices():
    before = Rig(gpu_node("a", 2), gpu_pod("first", 1), gpu_pod("part", 0.6, uid="part"))
    before.settle()
    subject, data = decision_message(before.state.outputs.decisions[-1], Names("asched"))
    after = Rig(gpu_node("a", 2), gpu_pod("part", 0.6, uid="part"))
    after.append(BINDER, *_adoptions([Message(2, subject, data, {}, 0)]))
    after.send(gpu_pod("fits", 0.4), gpu_pod("whole", 1))
    after.settle()
    assert [told(after, name) for name in ("part", "fits", "whole")] == ["1", "1", "0"]


def test_the_binder_picks_the_devices_again_for_workers_that_race():
    rig = Rig(gpu_node("a", 1), workers=("w1", "w2"))
    proposals = []
    for name, share in (("first", 0.6), ("second", 0.7)):
        rig.send(gpu_pod(name, share))
        proposals += map(rig.propose, rig.lend())
    rig.send(gpu_node("a", 2))
    rig.commit(*proposals)
    rig.settle()
    assert (told(rig, "first"), told(rig, "second")) == ("0", "1")


def test_a_fraction_preempts_only_what_frees_one_device():
    rig = Rig(gpu_node("a", 2), *(gpu_pod(f"low-{n}", share) for n, share in enumerate([0.6, 0.3, 0.8])))
    rig.settle()
    rig.send(gpu_pod("high", 0.4, priority=10))
    rig.settle()
    (victim,) = [name for name, _, cause in rig.decisions() if cause]
    device = told(rig, victim)
    rig.finish(victim)
    rig.settle()
    assert told(rig, "high") == device


def test_a_whole_request_preempts_all_sharers_of_one_device():
    rig = Rig(gpu_node("a", 2), gpu_pod("x", 0.5), gpu_pod("y", 0.5), gpu_pod("stays", 0.5, priority=10))
    rig.settle()
    rig.send(gpu_pod("high", 1, priority=5))
    rig.settle()
    victims = [name for name, _, cause in rig.decisions() if cause]
    assert victims == [name for name in "xy" if told(rig, name) != told(rig, "stays")] != []


@pytest.mark.parametrize("ask", [1, 0.9])
def test_small_fractions_do_not_starve_a_pod_that_reserves(ask):
    def job(name, gpus, deadline_s=None, **spec):
        return gpu_pod(name, gpus, schedulerName="asched-batch", activeDeadlineSeconds=deadline_s, **spec)

    nodes = [gpu_node(name, 1) for name in "abcdefg"]
    running = [job(f"on-{name}", 0.5, 100 if name == "a" else 900, node=name) for name in "abcdefg"]
    rig = Rig(*nodes, *running, job("large", ask))
    rig.settle()
    assert (rig["large"].nominated, rig["large"].reservation.ready_at) == ("a", 100)
    on_a = {"nodeSelector": {m.HOSTNAME: "a"}}
    rig.send(job("long", 0.2, **on_a), job("short", 0.2, 50, **on_a))
    rig.settle()
    assert (rig["long"].node, rig["short"].node) == ("", "a")
    rig.finish("short")
    rig.finish("on-a")
    rig.settle()
    assert told(rig, "large") == "0"


def test_a_share_that_frees_goes_to_the_first_that_fits_and_no_other_is_looked_at(monkeypatch):
    rig = Rig(gpu_node("a", 1), gpu_pod("stays", 0.7), gpu_pod("ends", 0.3))
    rig.settle()
    waiting = [gpu_pod(f"large-{n}", (301 + n) / 1000) for n in range(20)]
    rig.send(*waiting, gpu_pod("whole", 1), gpu_pod("first", 0.3), gpu_pod("second", 0.2))
    rig.settle()
    looked_at, book = [], offers.book_on
    monkeypatch.setattr(offers, "book_on", lambda row, pod, *rest: looked_at.append(pod.name) or book(row, pod, *rest))
    rig.finish("ends")
    assert rig.settle() == looked_at == ["first"]
    assert told(rig, "first") == "0"


def test_a_fraction_that_waits_for_a_gpu_starts_when_a_node_gets_one():
    rig = Rig(m.node("a"), gpu_pod("part", 0.5))
    rig.settle()
    assert "1 node(s) had no GPU" in rig["part"].failure.message
    rig.send(gpu_node("a", 1))
    rig.settle()
    assert told(rig, "part") == "0"
