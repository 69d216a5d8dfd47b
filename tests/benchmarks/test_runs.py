"""Tiny runs, which show that the benchmarks work and that their audits are clean. Nothing here is timed."""

import pytest

from benchmarks import engine, services, workloads
from benchmarks.scenarios import Scale, shapes


@pytest.mark.parametrize("name", workloads.SYNTHETIC)
def test_the_engine_binds_every_pod_of_a_workload_without_a_fault(name):
    result = engine.measure(workloads.build(name, nodes=60, pods=100))
    assert (result.bound, result.faults) == (100, [])


@pytest.mark.parametrize("case", shapes.CASES + shapes.PREEMPTIONS)
def test_every_case_of_shapes_runs_without_a_fault(case):
    measure = engine.measure if case in shapes.CASES else shapes.preempt
    assert measure(case(Scale(0.004))).faults == []


@pytest.mark.server
@pytest.mark.parametrize(("name", "list_size"), [("charts", 1), ("mixed", 30)])
def test_the_services_bind_every_pod_without_a_fault(name, list_size):
    result = services.measure(workloads.build(name, nodes=60, pods=100), list_size=list_size)
    assert (result.bound, result.faults) == (100, [])
