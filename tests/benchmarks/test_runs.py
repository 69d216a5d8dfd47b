"""Tiny runs, which show that the benchmarks work and that their audits are clean. Nothing here is timed."""

import pytest

from benchmarks import engine, services, workloads
from benchmarks.scenarios import Scale, gpu_packing, shapes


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


def test_gpu_packing_fills_a_small_fleet_and_its_audit_sees_an_overfilled_device():
    fleet = {"a": gpu_packing.Machine(8000, 8192, 2, "T4")}
    half, whole = (gpu_packing.Task(1000, 1024, 1, share, ("T4",)) for share in (500, 1000))
    result = gpu_packing.measure((fleet, [half, whole, whole, half]))
    assert (result.percent_in_use, result.faults) == (100, [])
    assert gpu_packing.audit(fleet, [(half, "a", ["0"]), (whole, "a", ["0"])]) == ["GPU 0 of a is overfilled"]
