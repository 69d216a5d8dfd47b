"""The experiment of "Beware of Fragmentation" (Weng and others, USENIX ATC 2023): how much of 6,212 GPUs gets used.

A trace is shuffled, and grown or cut at random until it asks for 130% of the GPUs. Pods come one by one and never
leave, and one that fits nowhere is dropped.
"""

import csv
import random
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import Manifest, node, node_affinity, pod
from benchmarks.scenarios.figures import Findings, at_least, at_most

GPU = "nvidia.com/gpu"
NODES = "openb_node_list_gpu_node.csv"
FGD = {"default": 95.39, "gpuspec33": 94.55, "multigpu50": 97.18, "gpushare100": 86.90, "cpu250": 93.41}
"""By trace: the percentage in use under the paper's policy, as the mean of its authors' ten seeds."""
DEMAND = 1.3


class Machine(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str


class Task(NamedTuple):
    cpu_milli: int
    memory_mib: int
    gpus: int
    share: int
    """Of each GPU, in thousandths."""
    models: tuple[str, ...]

    @property
    def gpu_milli(self) -> int:
        return self.gpus * self.share


Experiment = tuple[dict[str, Machine], list[Task]]


class Result(NamedTuple):
    percent_in_use: float
    us_per_pod: float
    faults: list[str]


def trace_file(trace: str) -> str:
    return f"openb_pod_list_{trace}.csv"


def gpu_packing(folder: Path, traces: list[str], seeds: range) -> Findings:
    parts = []
    for trace in traces:
        results = [in_fresh_process(measure, partial(_experiment, folder, trace, seed)) for seed in seeds]
        figures = [
            at_least(f"{trace}: GPUs in use", fmean(each.percent_in_use for each in results), "%", FGD[trace]),
            at_most(f"{trace}: a pod", fmean(each.us_per_pod for each in results), "µs", 1000),
        ]
        parts.append(Findings(figures, [fault for each in results for fault in each.faults]))
    return Findings.merge(parts)


def measure(experiment: Experiment) -> Result:
    from asched import Scheduler  # Late, so that no other measurement's process loads it.

    fleet, tasks = experiment
    scheduler = Scheduler()
    for name, each in fleet.items():
        manifest = node(0, f"{each.cpu_milli}m", f"{each.memory_mib}Mi", name, pods="1000", **{GPU: str(each.gpus)})
        manifest["metadata"]["labels"]["gpu-model"] = each.model
        scheduler.apply(manifest)
    pods = [_pod(f"pod-{index}", task) for index, task in enumerate(tasks)]
    began = time.perf_counter()
    results = [scheduler.schedule(each) for each in pods]
    elapsed_s = time.perf_counter() - began
    placed = [(task, at.node, at.devices.get(GPU, [])) for task, at in zip(tasks, results, strict=True) if at.node]
    in_use = sum(task.gpu_milli for task, _, _ in placed)
    return Result(100 * in_use / _capacity(fleet), 1e6 * elapsed_s / len(pods), audit(fleet, placed))


def audit(fleet: dict[str, Machine], placed: list[tuple[Task, str, list[str]]]) -> list[str]:
    faults, used = [], Counter[tuple[str, str]]()
    for task, name, devices in placed:
        machine = fleet[name]
        if len(set(devices)) != task.gpus or (task.models and machine.model not in task.models):
            faults.append(f"{task} got the devices {devices} of {name}")
        has = {"CPU": machine.cpu_milli, "memory": machine.memory_mib}
        has |= {f"GPU {device}": 1000 for device in range(machine.gpus)}
        asks = {"CPU": task.cpu_milli, "memory": task.memory_mib} | {f"GPU {device}": task.share for device in devices}
        used.update({(name, part): amount for part, amount in asks.items()})
        faults += [f"{part} of {name} is overfilled" for part in asks if used[name, part] > has.get(part, 0)]
    return faults


def _capacity(fleet: dict[str, Machine]) -> int:
    return 1000 * sum(each.gpus for each in fleet.values())


def _pod(name: str, task: Task) -> Manifest:
    requests = {"cpu": f"{task.cpu_milli}m", "memory": f"{task.memory_mib}Mi"}
    requests |= {GPU: str(task.gpus)} if task.share == 1000 else {}
    rule = node_affinity("gpu-model", list(task.models)) if task.models else {}
    manifest = pod(name, "task", requests, schedulerName="asched-batch", **rule)
    if 0 < task.gpu_milli < 1000:
        manifest["metadata"]["annotations"] = {"asched.io/gpu-fraction": str(task.share / 1000)}
    return manifest


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


def _experiment(folder: Path, trace: str, seed: int) -> Experiment:
    fleet = {
        row["sn"]: Machine(int(row["cpu_milli"]), int(row["memory_mib"]), int(row["gpu"]), row["model"])
        for row in _rows(folder / NODES)
    }
    recorded = []
    for row in _rows(folder / trace_file(trace)):
        amounts = (int(row[column]) for column in ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))
        recorded.append(Task(*amounts, tuple(sorted(set(row.get("gpu_spec", "").split("|")) - {""}))))
    rng = random.Random(seed)
    tasks = rng.sample(recorded, len(recorded))
    spare = DEMAND * _capacity(fleet) - sum(task.gpu_milli for task in tasks)
    while spare < 0:
        spare += tasks.pop(rng.randrange(len(tasks))).gpu_milli
    while (task := rng.choice(recorded)).gpu_milli <= spare:
        tasks.append(task)
        spare -= task.gpu_milli
    return fleet, tasks
