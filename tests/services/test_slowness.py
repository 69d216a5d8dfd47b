"""Slow work, a slow disk and a clock that jumps harm nothing else."""

import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

from asched.bus.jetstream.errors import UnavailableError
from asched.bus.jetstream.lease import Leases
from asched.commit import watchdog
from asched.commit.binder import Binder
from asched.engine.engine import Engine
from asched_services.runtime import background
from tests.support.manifests import node, pod
from tests.support.nats import Server, version

pytestmark = pytest.mark.server

YEAR_S = 365 * 86400


def never_finish_the_slow_pod():
    attempt = Engine.attempt

    def endless(self, pod, **options):
        while pod.name == "slow":
            pass
        return attempt(self, pod, **options)

    Engine.attempt = endless
    watchdog._HOPELESS_S = 4


def test_a_pod_whose_attempt_outlasts_its_loan_is_set_aside_and_holds_up_one_worker_only(deploy):
    deployment = deploy()
    outside = deployment.outside
    for service in ("intake", "nodes", "queue", "binder"):
        deployment.start(service)
    workers = [deployment.start("worker", patch=never_finish_the_slow_pod) for _ in range(2)]
    deployment.wait_until_ready()
    for worker in workers:
        worker.supervised = False
    outside.send(node("a"), {"kind": "List", "items": [pod("slow"), pod("plain")]})
    assert outside.event("slow")["message"] == watchdog.TOO_SLOW.message
    assert outside.node_of("plain") == "a"
    [stuck] = deployment.wait("its worker to give up", lambda: [each for each in workers if each.status is not None])
    assert "pod default/slow has not ended" in stuck.cause_of_end()
    outside.send(pod("later"))
    assert outside.node_of("later") == "a"
    assert deployment.metric("queue", "scheduler_pending_pods", 'queue="backoff"') == 1


def judge_for_longer_than_a_lease():
    judge = Binder.judge

    def slow(self, proposals):
        if any(step.key == "default/slow" for proposal in proposals for step in proposal.steps):
            Binder.judge = judge
            deadline = time.monotonic() + 4
            while time.monotonic() < deadline:
                pass
        return judge(self, proposals)

    Binder.judge = slow


def test_slow_work_does_not_cost_the_lease(deploy):
    deployment = deploy()
    for service in ("intake", "nodes", "queue", "worker"):
        deployment.start(service)
    binders = [deployment.start("binder", patch=judge_for_longer_than_a_lease) for _ in range(2)]
    deployment.wait_until_ready()
    deployment.outside.send(node("a"), pod("slow"))
    assert deployment.outside.node_of("slow") == "a"
    assert sum(len(each.logged("Active")) for each in binders) == 1


def stand_still():
    background.STALLED_AFTER_S, background._PULSE_S = 1, 0.1
    Binder.sweep = lambda *_: time.sleep(60)


def reach_jetstream_from_the_lease_thread_only():
    background._PULSE_S, holders = 0.1, Leases.holders

    async def partitioned(self, roles):
        if threading.current_thread() is threading.main_thread():
            raise UnavailableError("partitioned")
        return await holders(self, roles)

    Leases.holders = partitioned


@pytest.mark.parametrize(
    ("patch", "cause"), [(stand_still, "stood still"), (reach_jetstream_from_the_lease_thread_only, "cannot reach")]
)
def test_a_service_that_cannot_work_gives_its_lease_up(deploy, patch, cause):
    deployment = deploy()
    stuck = deployment.start("binder", patch=patch)
    assert cause in deployment.wait("it to give up", lambda: stuck.logged("Gave up the lease"))[0]["event"]


class Jump:
    """Sets a process's wall clock a year ahead while a file exists."""

    def __init__(self, flag):
        self.flag = Path(flag)

    def __call__(self):
        real = time.time
        time.time = lambda: real() + YEAR_S * self.flag.exists()


def test_a_clock_that_jumps_ahead_neither_ends_nor_hastens_expiry(deploy, tmp_path):
    deployment, jump = deploy("--keep-finished", 0.5), Jump(tmp_path / "ahead")
    outside = deployment.outside
    for service in ("intake", "nodes", "queue", "worker", "binder"):
        deployment.start(service, patch=jump)
    gone = pod("gone", uid="gone")
    outside.send(node("a"), gone)
    outside.delete(gone)
    outside.event("gone", "Deleted")

    jump.flag.touch()
    for service in ("intake", "binder"):  # These start with the wrong time.
        deployment.active(service).stop()
        deployment.start(service, patch=jump)
    outside.send(pod("during"))
    outside.node_of("during")
    jump.flag.unlink()

    def names():
        listed = outside.request(f"{deployment.prefix}.query.pods").get("items", ())
        return [each["metadata"]["name"] for each in listed]

    outside.send(gone, pod("during", status={"phase": "Succeeded"}), pod("after"))
    deployment.wait("the finished pod to expire, and the late one to stay dead", lambda: names() == ["after"])
    assert outside.event("during", "Succeeded")["lastTimestamp"][:4] <= time.strftime("%Y", time.gmtime())


@pytest.mark.skipif(version() < (2, 10) or not shutil.which("strace"), reason="needs nats-server 2.10 and strace")
def test_timeouts_hold_on_a_disk_that_takes_10_ms_a_sync(deploy):
    with Server(storage="1TB, sync_interval: always") as server:
        deployment = deploy(server=server).start_all()
        outside = deployment.outside
        delay = ["-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:delay_enter=10000"]
        log = server.directory / "syncs"
        with subprocess.Popen(
            ["strace", "-f", "-o", log, *delay, "-p", str(server.pid)], stderr=subprocess.PIPE
        ) as slow:
            try:
                assert b"attached" in slow.stderr.readline()
                outside.send(node("a", pods="999"), {"kind": "List", "items": [pod(f"job-{n}") for n in range(600)]})
                outside.send({"kind": "List", "items": [pod(f"BAD-{n}") for n in range(600)]}, pod("last"))
                outside.node_of("last")
            finally:
                slow.terminate()
        assert log.read_text().count("DELAYED") > 600
        assert (len(outside.bindings()), outside.state("REJECTED")["messages"]) == (601, 600)
        assert not any(each.logged("Starting again") or each.logged("Resuming") for each in deployment.processes)
