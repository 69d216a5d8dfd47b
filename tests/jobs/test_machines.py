"""Three machines that join over TLS under the shipped roles, while an agent, the controller and NATS are killed."""

import os
import signal
import sys
from collections import Counter
from contextlib import aclosing

import anyio

from asched.bus.client import Binding
from tests.jobs.network import HUB
from tests.jobs.site import ASCHED, HOLD, until

RING = """
import os, socket
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if rank == 0:
    with socket.create_server(master) as server:
        peers = [server.accept() for _ in range(size - 1)]
        print(master[0], *(f"{peer.recv(9).decode()}@{address[0]}" for peer, address in peers))
else:
    for _ in range(600):
        with socket.socket() as peer:
            if peer.connect_ex(master) == 0:
                peer.sendall(str(rank).encode())
                break
        __import__("time").sleep(0.1)
"""


async def history(site):
    """Each Job's tasks, and every binding."""
    async with site.client() as client:
        tasks = {job.metadata.name: await client.workloads.tasks(job) for job in await client.workloads.find()}
        last = (await client.pods()).sequence
        async with aclosing(client.decisions()) as stream:
            decisions = [await anext(stream) for _ in range(last)]
        bindings = [(each.metadata.name, each.sequence) for each in decisions if isinstance(each, Binding)]
        return tasks, bindings, (await client.nodes()).items


def test_every_task_is_accounted_for_and_none_starts_twice(network, site):
    site.up("--listen", HUB)
    machines = {name: network.machine(name) for name in "abc"}

    def join(name):
        site.join(name, "--cpu", 4, "--memory", "8Gi", "--gpus", 2 * (name == "a"), under=machines[name])

    for name in machines:
        join(name)
    producer = site.login("producer", "ci")
    site.ready(*machines)
    site.logged("up", '"service": "controller"')
    site.start("standby", *ASCHED, "run", "controller", "--data", site.data)

    (site.folder / "ring.py").write_text(RING)
    site.submit("ring", f'{sys.executable} -S "$0/ring.py" && {HOLD}', "--gang", 3, "--cpu", "2500m", **producer)
    until("the gang to start", lambda: len(site.starts("ring")) == 3)
    for name in ("gpu-x", "gpu-y"):
        site.submit(name, f'echo "$CUDA_VISIBLE_DEVICES"; {HOLD}', "--gpus", 1, **producer)
    site.submit("flaky", 'test "$(grep -c ^flaky "$0/starts")" = 3', "--retries", 2, **producer)
    site.submit("slow", "sleep 100", "--time", "2s", **producer)
    site.submit("sweep", "sleep 0.3", "--array", "0-59%6", **producer)

    def after_progress():
        count = min(len(site.starts("sweep")) + 6, 60)
        until("more tasks to start", lambda: len(site.starts("sweep")) >= count)

    until("both GPU jobs to start", lambda: len(site.starts("gpu")) == 2)
    after_progress()
    site.kill("a")
    join("a")
    after_progress()
    os.kill(site.child("run controller"), signal.SIGKILL)
    after_progress()
    os.kill(site.child("nats-server --config"), signal.SIGKILL)
    after_progress()
    site.let_go()

    ends = {name: site.ended(name)["type"] for name in ("ring", "gpu-x", "gpu-y", "flaky", "slow", "sweep")}
    assert ends == dict.fromkeys(ends, "Complete") | {"slow": "Failed"}
    tasks, bindings, nodes = anyio.run(history, site)
    assert {name: Counter(task.reason or task.phase for task in each) for name, each in tasks.items()} == {
        "ring": {"Succeeded": 3},
        "gpu-x": {"Succeeded": 1},
        "gpu-y": {"Succeeded": 1},
        "flaky": {"Error": 2, "Succeeded": 1},
        "slow": {"DeadlineExceeded": 1},
        "sweep": {"Succeeded": 60},
    }
    assert sorted(task.index for task in tasks["sweep"]) == list(range(60))
    assert sorted(name for name, _ in bindings) == sorted(task.name for each in tasks.values() for task in each)
    # An outage may outlast the time limit before that task has started.
    assert sorted(each for each in site.starts() if each[0][:4] != "slow") == sorted(
        each for each in bindings if each[0][:4] != "slow"
    )
    assert len(site.starts("slow")) <= 1
    assert [node.status.pod_count for node in nodes] == [0, 0, 0]
    assert not any(site.is_alive(name) for name, _ in bindings)

    first, *others = (network.addresses[task.node] for task in sorted(tasks["ring"], key=lambda task: task.index))
    master, *peers = site.run("logs", "ring", "--index", 0, **producer).stdout.split()
    assert (master, sorted(peers)) == (first, [f"{rank}@{address}" for rank, address in enumerate(others, 1)])
    assert len({first, *others}) == 3
    assert sorted(site.run("logs", name, **producer).stdout for name in ("gpu-x", "gpu-y")) == ["0\n", "1\n"]
