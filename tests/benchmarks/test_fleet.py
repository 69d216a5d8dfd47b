"""The fleet that runs jobs for the benchmarks, with scripted bindings in place of a scheduler."""

from types import SimpleNamespace

import pytest

from benchmarks.fleet import Fleet
from benchmarks.manifests import name_of, node, pod
from benchmarks.workloads import Workload


@pytest.mark.parametrize(
    ("script", "faults"),
    [
        ([("first", "a"), ("first", None), ("second", "a")], []),
        ([("first", "a"), ("first", "a"), ("second", "b")], []),
        ([("first", "a"), ("second", "a"), ("first", None)], ["second on a overcommits cpu"]),
        ([("first", "a"), ("first", "b")], ["first is bound to both a and b"]),
        ([], ["no job was bound"]),
    ],
)
def test_the_audit_counts_a_job_from_its_binding_to_its_end(script, faults):
    heard = SimpleNamespace(bindings=[], bound_at={}, check=lambda: None)
    fleet = Fleet(Workload([node(0, "1", name=name) for name in "ab"], []), heard, lambda _: None)
    fleet.submit([pod(name, "job", {"cpu": "1"}) for name in ("first", "second")])
    for name, on in script:
        if on:
            heard.bindings.append((name, on))
            list(fleet.run(0))
        else:
            fleet.end(name)
    assert fleet.faults() == faults


def test_a_job_is_deleted_once_it_has_been_bound_for_its_duration():
    sent = []
    heard = SimpleNamespace(bindings=[("short", "a"), ("long", "a")], bound_at={}, check=lambda: None)
    fleet = Fleet(Workload([node(0, name="a")], []), heard, sent.extend)
    fleet.submit([pod(name, "job") for name in ("short", "long", "unbound")], [0, 3600, 0])
    next(fleet.run(3600))
    assert ([name_of(each["object"]) for each in sent[3:]], fleet.running) == (["short"], 1)
