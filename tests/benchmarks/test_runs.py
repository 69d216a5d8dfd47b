"""Tiny runs, which show that the benchmarks work and that their audits are clean. Nothing here is timed."""

import pytest

from benchmarks import engine, services, workloads


@pytest.mark.parametrize("name", workloads.SYNTHETIC)
def test_the_engine_binds_every_pod_of_a_workload_without_a_fault(name):
    result = engine.measure(workloads.build(name, nodes=60, pods=100))
    assert (result.bound, result.faults) == (100, [])


@pytest.mark.server
@pytest.mark.parametrize("list_size", [1, 30])
def test_the_services_bind_every_pod_without_a_fault(list_size):
    result = services.measure(workloads.build("mixed", nodes=60, pods=100), list_size=list_size)
    assert (result.bound, result.faults) == (100, [])
