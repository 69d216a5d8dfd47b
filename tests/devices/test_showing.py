"""What `explain` and the list of nodes say of GPUs."""

import pytest

from asched.explain.report import report
from asched_services.cli.get import _node_row
from asched_services.cli.report_text import show_report
from asched_services.queries.views import node_view
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.rig import Rig


def settled(*manifests):
    rig = Rig(*manifests)
    rig.settle()
    return rig


@pytest.mark.parametrize(
    ("asks", "cpu", "gpus", "stranded"),
    [
        pytest.param([], 1, "0,0,0,0", "0", id="an empty node"),
        pytest.param([1, 0.25], 1, "1,0.25,0,0", "0", id="a sliver that is asked for"),
        pytest.param([1, 0.8], 1, "1,0.8,0,0", "0.2", id="a sliver that nobody asks for"),
        pytest.param([1, 1], 20, "1,1,0,0", "1", id="CPU for one more"),
        pytest.param([1, 1], 30, "1,1,0,0", "2", id="no CPU left"),
    ],
)
def test_a_nodes_row_shows_its_devices_and_what_is_stranded(asks, cpu, gpus, stranded):
    rig = settled(gpu_node("a", 4), *(gpu_pod(f"pod-{n}", ask, cpu=str(cpu)) for n, ask in enumerate(asks)))
    row = _node_row(node_view(rig.state.nodes["a"], rig.state.pods.values(), rig.state.catalog.mix), wide=True)
    assert (row["GPUS"], row["STRANDED"], row["OTHER"]) == (gpus, stranded, f"nvidia.com/gpu={len(asks)}/4")


def test_explain_shows_a_pods_devices_and_why_a_fraction_waits(capsys):
    rig = settled(gpu_node("a", 2), *(gpu_pod(name, 0.7) for name in ("first", "second", "third")))
    rig.send(gpu_pod("small", 0.2))

    def text(name):
        show_report(report(rig.workers["w1"].engine, rig.state, rig[name]))
        return " ".join(capsys.readouterr().out.split())

    assert "It has nvidia.com/gpu 1. The GPUs of a are filled to 0.7, 0.7; 0 is stranded." in text("second")
    assert "It would get nvidia.com/gpu 0." in text("small")
    waiting = text("third")
    assert "It requests 0.7 of a GPU" in waiting
    assert "needs 0.7 of a GPU; the most free on one is 0.3, on a" in waiting
    assert "GPUs in the cluster: 0.6 free, of which 0 stranded." in waiting
