"""What a snapshot's transaction undoes, cached columns included."""

import pytest

from asched.plugins.freeable import Freeable, Held
from tests.support.clusters import scheduler_with
from tests.support.manifests import node, pod


@pytest.fixture
def scheduler():
    return scheduler_with(node("a"), node("b"), pod("old", cpu="1", node="a"))


def contents(snapshot):
    columns = snapshot.cached(Freeable("cpu", 1)), snapshot.cached(Held("cpu", 0)), snapshot.free("cpu")
    placed = {key: (row.name, row.pods[key]) for key, row in snapshot.row_of_pod.items()}
    return [each.tolist() for each in columns], placed, dict(snapshot.assumed_victims)


def change(scheduler):
    snapshot = scheduler._snapshot
    snapshot.evict("default/old")
    snapshot.place(scheduler._pod(pod("new", cpu="2")), "b")
    snapshot.hold(scheduler._pod(pod("waiting", cpu="3")), "a")


@pytest.mark.parametrize("asks_for_columns", [False, True])
def test_an_error_rolls_back_also_what_an_inner_transaction_committed(scheduler, asks_for_columns):
    snapshot = scheduler._snapshot
    before, version = contents(snapshot), snapshot.version
    with pytest.raises(KeyError), snapshot.transaction():
        with snapshot.transaction() as inner:
            change(scheduler)
            inner.commit()
        assert not asks_for_columns or contents(snapshot)[0][:2] != before[0][:2]
        snapshot.remove("default/unknown")
    assert contents(snapshot) == before
    assert (snapshot.version != version) == asks_for_columns


def test_a_commit_keeps_the_changes_but_those_of_an_inner_rollback(scheduler):
    snapshot, plain = scheduler._snapshot, scheduler_with(node("a"), node("b"), pod("old", cpu="1", node="a"))
    contents(snapshot)
    with snapshot.transaction() as outer:
        change(scheduler)
        with snapshot.transaction():
            snapshot.take_out("default/new")
            snapshot.take_out("default/waiting")
        outer.commit()
    change(plain)
    assert contents(snapshot) == contents(plain._snapshot)
