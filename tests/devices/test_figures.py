"""What `simulate` counts of GPUs."""

from asched.objects.devices import GPUS
from tests.support.commands import asched_json, saved
from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import node

NVIDIA, AMD = GPUS


def mixed_fleet(tmp_path):
    on_nvidia = {"nodeSelector": {"kubernetes.io/hostname": "a"}, "activeDeadlineSeconds": 60}
    on_amd = {"node": "b", "activeDeadlineSeconds": 60}
    pods = gpu_pod("whole", 1, **on_nvidia), gpu_pod("half", 0.5, **on_nvidia), gpu_pod("quarter", 0.25, **on_amd)
    return saved(tmp_path / "in.yaml", gpu_node("a", 2), node("b", resources={AMD: "1"}), *pods)


def test_utilisation_counts_a_fraction_for_the_kind_of_gpu_on_its_node(tmp_path):
    used = asched_json("simulate", "-f", mixed_fleet(tmp_path))["figures"]["utilisation"]
    assert (used[NVIDIA], used[AMD]) == (0.75, 0.25)


def test_a_replay_counts_a_fraction_for_the_kind_of_gpu_on_its_node(tmp_path):
    periods = asched_json("simulate", "--replay", "-f", mixed_fleet(tmp_path))["replay"]["periods"]
    assert [each["utilisation"] for each in periods] == [{NVIDIA: 0.75, AMD: 0.25}] * 12
