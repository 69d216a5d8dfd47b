from random import Random

import pytest
from prometheus_client import Histogram

from asched_services.runtime.metrics import PodHistogram


def test_values_added_in_bulk_are_exported_as_the_library_exports_them():
    bounds, rng = [0.00005 * 2**power for power in range(15)], Random(0)
    ours, theirs = PodHistogram("waits", "Help.", bounds), Histogram("waits", "Help.", buckets=bounds, registry=None)
    for loan in [], [0, *bounds, 1e9], *([rng.expovariate(100) for _ in range(200)] for _ in range(3)):
        ours.add(loan)
        for value in loan:
            theirs.observe(value)
    [found], [expected] = ours.collect(), theirs.collect()
    assert [sample[:2] for sample in found.samples] == [sample[:2] for sample in expected.samples]
    assert [sample.value for sample in found.samples] == pytest.approx([sample.value for sample in expected.samples])
