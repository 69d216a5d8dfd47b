import pytest

from tests.support.clusters import Simulation, scheduler_with
from tests.support.manifests import GPU, container, manifest, node, pod

PROFILES = ["default-scheduler", "asched-pack", "asched-classic"]


def with_sidecar(name, **fields):
    """The init container runs beside the sidecar, and that is the peak: 300m."""
    inits = [container("sidecar", cpu="100m", memory="0", restartPolicy="Always")]
    inits.append(container("init", cpu="200m", memory="0"))
    return pod(name, cpu="100m", memory="0", initContainers=inits, **fields)


def plain(name, **fields):
    return pod(name, cpu="300m", memory="0", **fields)


@pytest.mark.parametrize(("cpu", "feasible"), [("299m", []), ("300m", ["a"])])
def test_a_sidecar_an_init_container_and_an_app_need_300m(cpu, feasible):
    assert scheduler_with(node("a", cpu=cpu)).explain(with_sidecar("new")).feasible == feasible


@pytest.mark.parametrize(("cpu", "feasible"), [("701m", []), ("700m", ["a"])])
def test_they_hold_300m_once_placed(cpu, feasible):
    scheduler = scheduler_with(node("a", cpu="1"), with_sidecar("old", node="a"))
    assert scheduler.explain(pod("new", cpu=cpu)).feasible == feasible


@pytest.mark.parametrize("name", PROFILES)
def test_they_score_as_300m_both_asked_and_held(name):
    def scores(build):
        scheduler = scheduler_with(node("a", cpu="1"), node("b", cpu="1"), build("old", node="a"))
        return scheduler.explain(build("new", schedulerName=name)).scores

    assert scores(with_sidecar) == scores(plain)


@pytest.mark.parametrize("memory", ["8Gi", "50E"])
def test_a_pod_that_asks_for_50e_stays_pending_and_others_still_bind(memory):
    simulation = Simulation(node("a", memory=memory), pod("huge", memory="50E"), pod("small", memory="1Gi"))
    assert simulation.bound == {"small": "a"}
    assert simulation.waiting["huge"][1].startswith("0/1 nodes are available: 1 Insufficient memory.")


@pytest.mark.parametrize("name", PROFILES)
def test_pinned_pods_of_50e_fill_their_node_and_leave_every_total_exact(name):
    scheduler = scheduler_with(node("a", memory="1001"), node("b"), pod("old", node="a", memory="1"))
    fits, too_large = (pod("new", memory=memory, schedulerName=name) for memory in ("1000", "1001"))
    before = scheduler.explain(fits)
    giants = [pod(f"huge-{number}", node="a", memory="50E", cpu="50E") for number in range(3)]
    for giant in giants:
        scheduler.apply(giant)
        assert scheduler.explain(fits).rejected == {"a": ["Insufficient memory"]}
        totals = scheduler.explain(pod("idle", schedulerName=name)).totals
        assert all(0 <= total <= 500 for total in totals.values()) and len(totals) == 2
    for giant in giants:
        scheduler.delete(giant)
    assert scheduler.explain(fits) == before
    assert (before.feasible, scheduler.explain(too_large).feasible) == (["a", "b"], ["b"])


def test_a_pinned_pod_of_50e_can_be_preempted():
    scheduler = scheduler_with(node("a"), pod("huge", node="a", memory="50E"), pod("small", node="a", memory="1Gi"))
    assert scheduler.explain(pod("new", memory="7Gi", priority=1)).preemption.victims == ["default/huge"]


def test_devices_are_counted_and_a_node_gives_every_resource_that_is_short():
    scheduler = scheduler_with(node("gpu", resources={GPU: 2}), node("plain", cpu="1"))
    trainers = [pod(f"train-{number}", cpu="1500m", resources={GPU: 1}) for number in range(3)]
    assert [scheduler.schedule(each).node for each in trainers] == ["gpu", "gpu", None]
    assert scheduler.explain(trainers[2]).rejected["plain"] == ["Insufficient cpu", f"Insufficient {GPU}"]


@pytest.mark.parametrize(("cpu", "feasible"), [("750m", ["a"]), ("751m", [])])
def test_a_runtime_class_adds_its_overhead(cpu, feasible):
    runtime = manifest("RuntimeClass", "kata", handler="kata", overhead={"podFixed": {"cpu": "250m"}})
    scheduler = scheduler_with(node("a", cpu="1"), runtime)
    assert scheduler.explain(pod("new", cpu=cpu, runtimeClassName="kata")).feasible == feasible
