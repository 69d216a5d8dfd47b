import asyncio
from math import inf

import pytest

from asched_services.bridge.throttle import Bucket, Lane, Throttle


def send_times(bucket, count, now=100):
    times = []
    for _ in range(count):
        now = max(now, bucket.opens_at())
        bucket.take(now)
        times.append(now)
    return times


@pytest.mark.parametrize(
    ("qps", "burst", "times"),
    [
        pytest.param(4, 3, [100, 100, 100, 100.25, 100.5], id="a burst, then the rate"),
        pytest.param(0.5, 1, [100, 102, 104], id="less than one a second"),
        pytest.param(inf, 1, [100, 100, 100], id="no limit"),
    ],
)
def test_requests_keep_within_qps_and_burst(qps, burst, times):
    assert send_times(Bucket(qps, burst), len(times)) == times


def test_a_long_silence_earns_no_more_than_the_burst():
    bucket = Bucket(1, 2)
    send_times(bucket, 5)
    assert send_times(bucket, 3, now=1000) == [1000, 1000, 1001]


def test_a_pause_holds_everything_and_a_shorter_one_does_not_end_it():
    bucket = Bucket(inf, 1)
    bucket.pause(107)
    bucket.pause(103)
    assert send_times(bucket, 1) == [107]


async def queue_up(throttle, lanes, order):
    """Behind a request that holds the only place."""

    async def request(lane):
        await throttle.acquire(lane)
        order.append(lane.name[:3].lower())
        throttle.release()

    await throttle.acquire(Lane.READS)
    tasks = [asyncio.create_task(request(lane)) for lane in lanes]
    await asyncio.sleep(0)
    return tasks


@pytest.mark.anyio
async def test_reads_go_first_conditions_get_one_turn_in_five_and_events_go_last():
    throttle, order = Throttle(inf, 1, in_flight=1), []
    lanes = [Lane.EVENTS] + [Lane.CONDITIONS] * 3 + [Lane.DECISIONS] * 7 + [Lane.READS]
    tasks = await queue_up(throttle, lanes, order)
    assert order == []
    throttle.release()
    await asyncio.gather(*tasks)
    assert " ".join(order) == "rea dec dec con dec dec dec dec con dec con eve"


@pytest.mark.anyio
@pytest.mark.parametrize("granted", [False, True], ids=["while it waits", "just as its turn comes"])
async def test_a_cancelled_request_leaves_its_place_to_the_next(granted):
    throttle, order = Throttle(1000, 1000, in_flight=1), []
    first, second = await queue_up(throttle, [Lane.DECISIONS, Lane.EVENTS], order)
    for step in (throttle.release, first.cancel) if granted else (first.cancel, throttle.release):
        step()
    await second
    assert order == ["eve"]
