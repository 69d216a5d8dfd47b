"""The dashboard's arithmetic, and the totals that it starts from."""

import anyio
import pytest
from msgspec.structs import replace

from asched.bus.client import UnavailableError
from asched.bus.summary import Latency, NodeCounts, PodCounts, Positions, Summary, Totals, Work
from asched.config.configuration import load_configuration
from asched.objects.parse import parse_manifest
from asched.objects.pod import Failure
from asched.queue.lender import Lender
from asched.state.records import BINDER, INTAKE, Bind, Entry, Fail, Outcome, WorkerHeartbeat
from asched.state.state import State
from asched_services.dashboard.history import History, quantile
from asched_services.dashboard.source import Shared
from asched_services.queries.summary import Tally
from tests.support.manifests import pod


def summary(workers, counts=(0, 0, 0), *, queue="first", conflicts=0):
    bindings = sum(workers.values())
    each = {name: Work(count, count, 0) for name, count in workers.items()}
    totals = Totals(Work(bindings, bindings + conflicts, conflicts), each, Latency([1, 2], list(counts)))
    nothing = (Positions(0, 0, 0, 0, 0), PodCounts(0, 0, 0, 0), NodeCounts(0, 0, 0), {"Queued": 3}, [])
    return Summary(queue, {"active": 3}, list(workers), True, *nothing, totals)


@pytest.mark.parametrize(
    ("share", "counts", "expected"),
    [
        (0.5, [0, 0, 0, 0], None),
        (0.5, [10, 0, 0, 0], 0.5),
        (0.5, [0, 0, 10, 0], 3),
        (0.5, [5, 0, 5, 0], 1),
        (0.99, [98, 2, 0, 0], 1.5),
        (0.99, [1, 0, 0, 9], 4),
    ],
)
def test_a_quantile_is_interpolated_within_its_bucket(share, counts, expected):
    assert quantile(share, [1, 2, 4], counts) == expected


def test_a_sample_has_only_what_happened_since_the_last():
    history = History()
    history.add(summary({"a": 100}, [100, 0, 0], conflicts=10), 10)
    history.add(summary({"a": 120, "b": 40}, [100, 60, 0], conflicts=16), 12)
    [sample] = history.samples
    assert (sample.bindings, sample.conflicts, sample.p50, sample.reasons) == (30, 3, 1.5, {"Queued": 3})
    assert history.worker_rates == {"a": 10, "b": 20}


@pytest.mark.parametrize(
    ("queue", "now", "bindings", "interrupted"),
    [
        pytest.param("second", 1, 500, False, id="a new queue"),
        pytest.param("first", 1, 5, False, id="the same queue in a new term"),
        pytest.param("first", 6, 500, False, id="a long silence"),
        pytest.param("first", 2, 500, True, id="a short outage"),
    ],
)
def test_no_sample_spans_a_break(queue, now, bindings, interrupted):
    history = History()
    history.add(summary({"a": 100}), 0)
    if interrupted:
        history.interrupt()
    history.add(summary({"a": bindings}, queue=queue), now)
    history.add(summary({"a": bindings + 7}, queue=queue), now + 1)
    assert [sample.bindings for sample in history.samples] == [7]


def test_history_keeps_five_minutes():
    history = History()
    for now in range(1000):
        history.add(summary({}), now)
    assert [history.samples[0].time, history.samples[-1].time] == [699, 999]


@pytest.mark.anyio
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(("kept_s", "questions"), [(3600, 1), (0, 5)])
async def test_browsers_share_an_answer_or_a_failure_while_it_is_kept(fails, kept_s, questions):
    asked, heard = [], []

    async def ask():
        asked.append(True)
        await anyio.lowlevel.checkpoint()
        if fails:
            raise UnavailableError("away")
        return "here"

    async def browse():
        try:
            heard.append(await shared.get())
        except UnavailableError as error:
            heard.append(str(error))

    shared = Shared(ask, kept_s, kept_s)
    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(browse)
    assert (len(asked), heard) == (questions, ["away" if fails else "here"] * 5)


@pytest.mark.anyio
async def test_a_good_answer_is_kept_until_its_version_changes():
    answers = iter(["first", UnavailableError("away"), "second"])

    async def ask():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    shared = Shared(ask, 0, 0)
    assert [await shared.get(1), await shared.get(1)] == ["first", "first"]
    with pytest.raises(UnavailableError):
        await shared.get(2)
    assert [await shared.get(2), await shared.get(2)] == ["second", "second"]


@pytest.mark.parametrize("taken_back", [False, True])
def test_the_tally_tells_bindings_from_failures_conflicts_and_void_commits(taken_back):
    state = State()
    queue = Lender(state, load_configuration(), "queue", 0)
    tally = Tally(state, queue)

    def append(writer, time, records):
        changes = state.apply(state.position + 1, entry := Entry(writer, "", 0, records, wall_time=time))
        queue.observe(entry, changes, 0)
        tally.observe(entry)

    pods = [parse_manifest("Pod", pod(name, uid=name)) for name in ("bound", "fails", "void", "refused")]
    append(INTAKE, 100, [replace(each, arrived=100) for each in pods])
    queue.heard(WorkerHeartbeat("busy"), 0)
    [loan] = queue.lend(0)
    queue.heard(WorkerHeartbeat("idle"), 0)
    steps = [
        Bind("default/bound", "bound", "a"),
        Fail("default/fails", "fails", Failure("Unschedulable", "no room")),
        Bind("default/void", "an-earlier-uid", "a"),
    ]
    if taken_back:
        queue.heard(WorkerHeartbeat("busy", leaving=True), 0)
    append(BINDER, 103, [Outcome(loan.token, 1, 1, [(step,) for step in steps], 4)])
    queue.heard(WorkerHeartbeat("busy"), 0)

    totals, work = tally.totals(), Work(bindings=1, proposed=4, conflicts=1)
    assert (totals.work, totals.workers) == (work, {"busy": work, "idle": Work(0, 0, 0)})
    assert sum(totals.latency.counts) == 1
    assert quantile(0.5, totals.latency.bounds_seconds, totals.latency.counts) == pytest.approx(3, rel=0.21)
    queue.heard(WorkerHeartbeat("busy", leaving=True), 0)
    assert (tally.totals().work, list(tally.totals().workers)) == (work, ["idle"])


def test_each_binding_is_counted_in_the_bucket_of_its_wait():
    state, waits = State(), [3, -1, 1e6, 0.001, 3.001, 0.5, 2e6]
    tally = Tally(state, Lender(state, load_configuration(), "queue", 0))
    pods = [replace(parse_manifest("Pod", pod(f"p{n}", uid="u")), arrived=-wait) for n, wait in enumerate(waits)]
    state.apply(1, Entry(INTAKE, "", 0, pods))
    entry = Entry(BINDER, "", 0, [Outcome("", 1, 1, [(Bind(each.key, "u", "a"),) for each in pods], len(pods))])
    state.apply(2, entry)
    tally.observe(entry)
    latency = tally.totals().latency
    counts = zip([*latency.bounds_seconds, None], latency.counts, strict=True)
    assert {bound: count for bound, count in counts if count} == {0.001: 2, 0.512: 1, 4.096: 2, None: 2}


def test_a_worker_is_lost_for_five_minutes_unless_it_said_goodbye_or_comes_back():
    queue = Lender(State(), load_configuration(), "queue", 0)
    for name in ("dies", "leaves", "stalls"):
        queue.heard(WorkerHeartbeat(name), 10)
    queue.heard(WorkerHeartbeat("leaves", leaving=True), 11)
    queue.lend(13)
    assert queue.lost_workers(13) == {"dies": 3, "stalls": 3}
    queue.heard(WorkerHeartbeat("stalls"), 14)
    assert [queue.lost_workers(now) for now in (14, 310)] == [{"dies": 4}, {}]
