"""Real tasks: `asched up` with its logins and its synced writes, the controller, and three agents."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from statistics import median

import anyio

from asched import Client
from asched.bus.client import OutputQuery, WorkloadView
from benchmarks.scenarios.figures import Findings, Scale, at_least, at_most
from conformance.processes import Processes, wait_for

ASCHED = [sys.executable, "-m", "asched_services"]
AGENTS = ("a", "b", "c")
_IDLE_S = 0.2


def tasks(scale: Scale) -> Findings:
    """2,000 tasks of `true` on three agents, and the time until one task starts on an idle fleet."""
    with Processes() as processes:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("ASCHED_")}
        environment["ASCHED_DATA"] = str(processes.dir / "data")
        processes.start("up", [*ASCHED, "up", "--logins", "--port", "0", "--no-dashboard"], environment)
        _wait_for_line(processes, "up", "Ctrl-C stops")
        for name in AGENTS:
            options = ["--cpu", "4", "--memory", "8Gi", "--gpus", "0", "--runtime", "none"]
            processes.start(name, [*ASCHED, "agent", name, *options], environment | _login(environment, "node", name))
        for name in AGENTS:
            _wait_for_line(processes, name, '"Ready"')
        return anyio.run(_measure, _login(environment, "producer", "benchmark"), scale)


def _wait_for_line(processes: Processes, name: str, text: str) -> None:
    def is_there() -> bool:
        processes.check()
        return text in processes.log(name).read_text()

    wait_for(f"{name} to start", is_there, every_s=0.1)


def _login(environment: Mapping[str, str], role: str, name: str) -> dict[str, str]:
    command = [*ASCHED, "credentials", role, name]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    return {key: value for key, _, value in (word.partition("=") for word in shlex.split(printed)) if value}


async def _measure(login: Mapping[str, str], scale: Scale) -> Findings:
    async with Client(login["ASCHED_NATS"], user=login["ASCHED_USER"], password=login["ASCHED_PASSWORD"]) as client:
        await _run(client, "warm-up", ["true"], 30)
        waits_ms = []
        for index in range(scale(30)):
            await anyio.sleep(_IDLE_S)
            sent = time.time()
            [task] = await client.workloads.tasks(await _run(client, f"one-{index}", ["date", "+%s.%N"], 1))
            printed = await client.workloads.output(task.node, OutputQuery(task.namespace, task.name, task.uid))
            waits_ms.append(1000 * (float(printed.data) - sent))
        count = scale(2000)
        began = time.monotonic()
        job = await _run(client, "many", ["true"], count)
        rate = count / (time.monotonic() - began)
        ran = sorted((task.index, task.phase) for task in await client.workloads.tasks(job))
    figures = [
        at_least(f"{count:,} tasks of `true`, from submission to the Job's end", rate, "tasks/s", 100),
        at_most(f"from sending a Job to its task's start (median of {len(waits_ms)})", median(waits_ms), "ms", 100),
    ]
    is_clean = ran == [(index, "Succeeded") for index in range(count)]
    return Findings(figures, [] if is_clean else ["not each index had one task, which succeeded"])


async def _run(client: Client, name: str, command: list[str], count: int) -> WorkloadView:
    """What `asched submit --array --wait` does."""
    container = {"name": "task", "command": command, "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}
    spec = {"completionMode": "Indexed", "completions": count, "parallelism": count, "backoffLimitPerIndex": 0}
    template = {"spec": {"schedulerName": "asched-batch", "containers": [container]}}
    manifest = {"kind": "Job", "metadata": {"name": name}, "spec": spec | {"template": template}}
    job = (await client.workloads.apply(manifest)).workload
    with anyio.fail_after(300):
        while not job.end:
            job = await client.workloads.poll(job)
    return job
