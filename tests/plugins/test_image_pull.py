import pytest

from tests.support import manifests as m
from tests.support.clusters import scheduler_with
from tests.support.manifests import MB


def job(name="job", *images, **spec):
    containers = [m.container(f"c{number}", image=image) for number, image in enumerate(images or ["model:1"])]
    return m.pod(name, containers=containers, schedulerName="asched-batch", **spec)


def fleet(**images):
    return scheduler_with(*(m.node(f"n{number}", images=images.get(f"n{number}")) for number in range(50)))


@pytest.mark.parametrize("size", [1, 900 * MB, 20_000 * MB])
def test_the_only_node_that_holds_the_image_wins(size):
    assert fleet(n7={"docker.io/library/model:1": size}).schedule(job()).node == "n7"


@pytest.mark.parametrize("size", [1, 20_000 * MB])
def test_one_byte_less_to_pull_decides(size):
    assert fleet(n7={"a:1": size + 1}, n9={"b:1": size}).schedule(job("job", "a:1", "b:1")).node == "n7"


def scores(scheduler):
    return {node for node, score in scheduler.explain(job("probe")).scores.get("ImagePull", {}).items() if score}


def test_an_image_counts_from_a_binding_until_its_node_lists_other_images():
    scheduler = fleet()
    assert scores(scheduler) == set()
    node = scheduler.schedule(m.pod("first", image="model:1")).node
    assert scores(scheduler) == {node}
    scheduler.delete(m.pod("first"))
    assert (scores(scheduler), scheduler.schedule(job()).node) == ({node}, node)
    scheduler.delete(job())
    scheduler.apply(m.node(node, images={"other:1": MB}))
    assert scores(scheduler) == set()


def test_a_node_is_taken_to_keep_only_the_images_that_it_used_last():
    scheduler = scheduler_with(m.node("n"))
    kept = []
    for image in ["model:1", *(f"build:{number}" for number in range(32))]:
        scheduler.schedule(job("job", image))
        scheduler.delete(job())
        kept.append(bool(scores(scheduler)))
    assert kept == [True] * 32 + [False]
