"""Equal pods in a row are decided and rechecked as they would be one by one."""

from random import Random

import pytest
from msgspec.structs import replace

from asched.commit.worker import forget
from asched.engine.run import Run
from tests.engine.histories import World, and_each_feature, for_histories
from tests.support import manifests as m
from tests.support.rig import Rig


@pytest.fixture
def in_runs(monkeypatch):
    """The steps that a run chose."""
    steps, choose = [], Run.choose

    def counting(self, pod, **options):
        steps.extend([step] if (step := choose(self, pod, **options)) else [])
        return step

    monkeypatch.setattr(Run, "choose", counting)
    return steps


def alone(engine, pod):
    engine._run = None
    return engine.attempt(pod)


def test_a_run_agrees_with_single_attempts_whatever_came_before(in_runs):
    @for_histories(10, sizes=[3, 8])
    @and_each_feature(2, size=4)
    def play(history):
        setting, events = history
        world = World(*setting)
        for event in events:
            world.play(*event)
        for template in world.templates:
            pods = [world.parsed_pod(f"job-{number}", **template) for number in range(12)]
            plain = world.afresh()
            expected = [alone(plain, pod) for pod in pods]
            steps = [world.engine.attempt(pod) for pod in pods]
            assert steps == expected
            forget(steps, world.snapshot, world.state)

    play()
    assert len(in_runs) > 40


@pytest.mark.parametrize("profile", ["default-scheduler", "asched-pack"])
@pytest.mark.parametrize("cpu", ["10m", "700m"])
def test_nodes_with_equal_room_are_told_apart_by_all_else(profile, cpu, in_runs):
    random = Random(1)
    images = [None, None, {"app:1": 900 * m.MB}]
    nodes = [m.node(f"n{i}", cpu=random.choice("48"), pods=9, images=random.choice(images)) for i in range(12)]
    pods = [m.pod(f"job-{number}", cpu=cpu, schedulerName=profile) for number in range(120)]
    rigs = Rig(*nodes, *pods), Rig(*nodes, *pods)
    ours, plain = (rig.workers["w1"].engine for rig in rigs)
    waiting = list(rigs[0].state.pods.values())
    assert [ours.attempt(pod) for pod in waiting] == [alone(plain, pod) for pod in waiting]
    assert len(in_runs) > 60


def test_the_binder_refuses_the_one_pod_of_a_run_that_no_longer_fits():
    rig = Rig(m.node("a", cpu="3"), m.node("b", cpu="3"), *(m.pod(f"job-{number}", cpu="1") for number in range(6)))
    proposal = rig.propose()
    placements = [(replace(step, node=node),) for step, node in zip(proposal.steps, "aaaabb", strict=True)]
    rig.send(m.node("unrelated", cpu="0"))
    rig.commit(replace(proposal, placements=placements))
    assert [rig[f"job-{number}"].node for number in range(6)] == ["a", "a", "a", "", "b", "b"]
