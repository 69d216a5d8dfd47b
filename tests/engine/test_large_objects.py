"""An object at a limit costs its size plus the cluster's, not their product. Work is counted in lines of asched run."""

import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import asched
from asched.engine.filtering import objections
from asched.objects.selectors import Requirement, matches
from asched.snapshot.topology import Counts
from benchmarks.manifests import is_deletion
from benchmarks.scenarios import Scale, shapes
from tests.support import manifests
from tests.support.clusters import scheduler_with
from tests.support.manifests import claim, container, node, pod, storage_class, taint, volume
from tests.support.rig import Rig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SOURCE = str(Path(asched.__file__).parent)


def lines_run(action):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if frame.f_code.co_filename.startswith(SOURCE) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(expressions):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}}}


def ports(size, first):
    return {"containers": [container(cpu="1", ports=[{"hostPort": 1000 + first + i} for i in range(size)])]}


def addresses(size, first):
    held = [{"hostPort": 80, "hostIP": f"2001:db8::{first + i}"} for i in range(size)]
    return {"containers": [container(cpu="1", ports=held)]}


def disks(size, first):
    return {"volumes": [{"name": f"v{i}", "gcePersistentDisk": {"pdName": f"d{first + i}"}} for i in range(size)]}


def absent_keys(size, first):
    return node_affinity([expression(f"key-{first + i}", "DoesNotExist") for i in range(size)])


def bounds(size, first):
    return node_affinity([expression("number", "Lt", str(1000 + first + i)) for i in range(size)])


def soft_spread(size, first):
    return {"topologySpreadConstraints": [manifests.spread({"app": "x"}, f"key-{i}", hard=False) for i in range(size)]}


def company(size, first):
    selectors = [{"matchExpressions": [expression(f"key-{i}", "DoesNotExist")]} for i in range(size)]
    terms = [{"topologyKey": f"key-{i}", "labelSelector": each} for i, each in enumerate(selectors)]
    return {"affinity": {"podAffinity": {REQUIRED: terms}}}


@pytest.mark.parametrize("large", [ports, addresses, disks, absent_keys, bounds, soft_spread, company])
def test_twice_the_object_in_twice_the_cluster_is_twice_the_work(large):
    def work(size):
        nodes = [node(f"n{i}", labels={"number": str(i)}) for i in range(size)]
        holder = pod("holder", **large(size, 0))
        placed = [pod(f"p{i}", node=f"n{i}", labels={"app": "x"}) for i in range(size)]
        rig = Rig(*nodes, *placed, holder)

        def place_a_second():
            rig.settle()
            rig.send(pod("second", **large(size, size)))
            rig.settle()
            filters = rig.binder.engine.filters(replace(rig["second"], node=""))
            objections(filters, rig.binder.snapshot.row_named[rig["holder"].node or "n0"], rig.binder.snapshot)

        lines = lines_run(place_a_second)
        assert bool(rig["second"].node) == (large is not company)
        return lines

    work(4)  # What happens once in a process is not counted.
    assert work(128) < 2.3 * work(64)


def test_taints_and_tolerations_are_not_tried_in_pairs():
    def work(size):
        scheduler = scheduler_with(node("a", taints=[taint(f"key-{i}") for i in range(size)]))
        tolerant = pod("web", tolerations=[{"key": f"key-{i}", "operator": "Exists"} for i in range(size)])
        return lines_run(lambda: scheduler.schedule(tolerant))

    assert work(256) < 2.3 * work(128)


def test_a_failing_preemption_does_not_try_every_volume_on_every_node():
    def work(size):
        objects = [storage_class("local"), claim("one", storage_class="local"), claim("two", storage_class="local")]
        for name in (f"n{i}" for i in range(size)):
            objects += node(name, labels={manifests.HOSTNAME: name}), pod(name, node=name, cpu="4")
            objects.append(volume(name, storage_class="local", nodes=[name]))
        scheduler, found = scheduler_with(*objects), []
        lines = lines_run(
            lambda: found.append(scheduler.explain(pod("db", cpu="1", priority=9, claims=["one", "two"])))
        )
        assert f"{size} node(s) didn't find available persistent volumes" in found[0].preemption_message
        return lines

    assert work(128) < 2.3 * work(64)


@pytest.mark.parametrize("value", [None, "1", "7", "x"])
@pytest.mark.parametrize(
    "requirement",
    [("In", ("1",)), ("In", tuple("023456789")), ("NotIn", tuple("023456789")), ("Exists",), ("Gt", ("3",))],
)
def test_a_long_selector_answers_as_its_requirements_do(requirement, value):
    requirement, labels = Requirement("key", *requirement), {"other": "a"} | ({"key": value} if value else {})
    padded = (*(Requirement(f"pad-{i}", "DoesNotExist") for i in range(20)), requirement)
    assert matches(padded, labels) == matches((requirement,), labels)
    assert not matches(padded, labels | {"pad-3": ""})


@pytest.mark.parametrize("case", shapes.CASES)
def test_a_pod_costs_no_more_in_a_cluster_of_twice_the_releases_and_pools(case, monkeypatch):
    monkeypatch.setattr(Counts, "_FEW", 16)  # So that both clusters are past it.

    def work(factor):
        load = case(Scale(factor))
        scheduler = scheduler_with(*load.cluster())

        def place(places):
            for place in places:
                for change in load.changes.get(place, ()):
                    scheduler.delete(change["object"]) if is_deletion(change) else scheduler.apply(change)
                assert scheduler.schedule(load.pending[place]).node

        place(range(4))  # They make the columns that all pods share.
        return lines_run(lambda: place(range(4, 12)))

    work(0.02)  # What happens once in a process is not counted.
    assert work(0.02) < 1.25 * work(0.01)
