"""Writes a comparison as JSON, a Markdown table and a chart."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.comparison import Row

HEADER = [
    "workload", "engine, µs a pod", "kube-scheduler's algorithm, µs a pod", "ratio (target)",
    "services, pods/s", "kube-scheduler, pods/s", "ratio (target)", "audit",
]  # fmt: skip
ABSENT = "-"


@dataclass(frozen=True)
class Setup:
    nodes: int
    pods: int
    workers: int
    hardware: str
    peer_version: str | None
    score_all: bool

    def describe(self) -> str:
        text = f"{self.nodes:,} nodes, {self.pods:,} pods, {self.workers} worker{'s' * (self.workers > 1)}"
        return f"{text}; {self.hardware}"


def write(folder: Path, setup: Setup, rows: list[Row]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results = [asdict(row) | {"engine_ratio": row.engine_ratio, "services_ratio": row.services_ratio} for row in rows]
    (folder / "results.json").write_text(json.dumps(asdict(setup) | {"results": results}, indent=1) + "\n")
    (folder / "results.md").write_text(markdown(setup, rows), encoding="utf-8")
    (folder / "results.svg").write_text(chart(rows, setup.describe()), encoding="utf-8")


def markdown(setup: Setup, rows: list[Row]) -> str:
    table = [HEADER, ["---", *["--:"] * 6, "---"], *map(_cells, rows)]
    lines = [f"| {' | '.join(cells)} |" for cells in table] + ["", f"{setup.describe()}."]
    if any(row.workload == "openb" for row in rows):
        lines.append("`openb` has the size of its trace.")
    if setup.peer_version:
        scored = "every node" if setup.score_all else "its default share of the nodes"
        lines.append(
            f"kube-scheduler {setup.peer_version} shares the cores with its API server and etcd, and scores {scored}. "
            "asched's services share them with nats-server, and score every node."
        )
    return "\n".join(lines) + "\n"


def _cells(row: Row) -> list[str]:
    engine_target, services_target = row.targets
    problems = [f"{run} failed" for run in row.errors] + ([f"faults: {len(row.faults)}"] if row.faults else [])
    return [
        row.workload,
        f"{row.engine.us_per_pod:,.1f}" if row.engine else ABSENT,
        f"{row.peer.algorithm_us_per_pod:,.0f}" if row.peer else ABSENT,
        _ratio(row.engine_ratio, engine_target),
        f"{row.services.pods_per_s:,.0f}" if row.services else ABSENT,
        f"{row.peer.pods_per_s:,.0f}" if row.peer else ABSENT,
        _ratio(row.services_ratio, services_target),
        ", ".join(problems) or "clean",
    ]


def _ratio(ratio: float | None, target: int) -> str:
    return ABSENT if ratio is None else f"{ratio:,.1f} ({target}{', missed' * (ratio < target)})"
