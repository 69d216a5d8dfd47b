"""The command line."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Column, Table

from benchmarks import engine, peer, report, services, usage
from benchmarks.comparison import compare
from benchmarks.deployment import nats_server
from benchmarks.scenarios import SCENARIOS, Scale, gpu_packing
from benchmarks.scenarios.figures import Findings
from benchmarks.workloads import OPENB_NODES, OPENB_PODS, OPENB_SOURCE, SYNTHETIC
from conformance import programs

RUNS = ["engine", "services", "peer"]
SHOWN_FAULTS = 10
COUNT = click.IntRange(min=1)
FOLDER = click.Path(file_okay=False, path_type=Path)
VERDICTS = {True: "[green]met", False: "[red]missed", None: ""}

out_option = click.option("--out", type=FOLDER, default=programs.BUILD / "bench", help="[default: build/bench]")


@click.group(invoke_without_command=True, context_settings={"max_content_width": 110})
@click.option("--workload", multiple=True, type=click.Choice([*SYNTHETIC, "openb"]), help="Only this; may be repeated.")
@click.option("--nodes", type=COUNT, default=5000, show_default=True)
@click.option("--pods", type=COUNT, default=10_000, show_default=True)
@click.option("--workers", type=COUNT, default=1, show_default=True)
@click.option("--skip", multiple=True, type=click.Choice(RUNS), help="Leave out this run; `peer` is kube-scheduler.")
@click.option("--score-all", is_flag=True, help="Make kube-scheduler score every node, as asched does.")
@click.option("--openb", type=FOLDER, help=f"Adds the workload openb. Its trace is {OPENB_SOURCE}.")
@out_option
@click.pass_context
def main(context: click.Context, **options) -> None:
    """Compare asched with the real kube-scheduler or, given a command, measure that scenario.

    Exits 1 if a run fails or its audit finds a fault. A missed target is only shown, as it depends on the machine.
    """
    if sys.platform != "linux":
        raise click.ClickException("the benchmarks read /proc, so they need Linux")
    if not context.invoked_subcommand:
        try:
            run_comparison(**options)
        except programs.SetupError as error:
            raise click.ClickException(str(error)) from error
    elif any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in options):
        raise click.UsageError("a scenario takes only its own options, after its name")


def run_comparison(
    workload: tuple[str, ...],
    nodes: int,
    pods: int,
    workers: int,
    skip: tuple[str, ...],
    score_all: bool,
    openb: Path | None,
    out: Path,
) -> None:
    names = list(dict.fromkeys(workload)) or [*SYNTHETIC, *(["openb"] if openb else [])]
    if "openb" in names and not (openb and (openb / OPENB_NODES).is_file() and (openb / OPENB_PODS).is_file()):
        raise click.UsageError(f"--openb must name a folder with {OPENB_NODES} and {OPENB_PODS}: {OPENB_SOURCE}")
    if set(skip) == set(RUNS):
        raise click.UsageError("--skip leaves nothing to run")
    runs, version = {}, None
    if "engine" not in skip:
        runs["engine"] = engine.measure
    if "services" not in skip:
        nats_server()  # Say so now if it is missing, not once a workload.
        runs["services"] = partial(services.measure, workers=workers)
    if "peer" not in skip:
        binaries = programs.find()
        version = programs.scheduler_version(binaries)
        runs["peer"] = partial(peer.measure, programs=binaries, score_all=score_all)
    out.mkdir(parents=True, exist_ok=True)
    setup, rows = report.Setup(nodes, pods, workers, usage.hardware(), version, score_all), []
    for row in compare(names, runs, nodes, pods, openb):
        rows.append(row)
        report.write(out, setup, rows)  # After each, so that an interrupted run keeps what it has.
    Console().print(Markdown(report.markdown(setup, rows)))
    click.echo(f"Wrote results.json, results.md and results.svg in {out}")
    failures = [f"{row.workload}, {run}: {error.splitlines()[0]}" for row in rows for run, error in row.errors.items()]
    fail_on(failures + [f"{row.workload}, {fault}" for row in rows for fault in row.faults])


def run_scenario(name: str, measure: Callable[[Scale], Findings], scale: float, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    try:
        with Console(stderr=True).status(f"Measuring {name}", refresh_per_second=1):
            findings = measure(Scale(scale))
    except programs.SetupError as error:
        raise click.ClickException(str(error)) from error
    results = {"scenario": name, "scale": scale, "hardware": usage.hardware(), **asdict(findings)}
    (out / f"{name}.json").write_text(json.dumps(results, indent=1) + "\n")
    title = name if scale == 1 else f"{name}, at {scale:g} of the size that the targets are for"
    table = Table("", Column("measured", justify="right"), "", "target", "", title=title, box=None)
    for figure in findings.figures:
        table.add_row(figure.what, f"{figure.value:,.2f}", figure.unit, figure.target, VERDICTS[figure.met])
    Console().print(table)
    click.echo(f"{len(findings.faults)} faults in the audit. {usage.hardware()}")
    fail_on(findings.faults)


def fail_on(problems: list[str]) -> None:
    if problems:
        raise click.ClickException("\n".join([f"problems: {len(problems)}", *problems[:SHOWN_FAULTS]]))


def scenario_command(name: str) -> click.Command:
    @click.command(name, help=SCENARIOS[name].__doc__)
    @click.option("--scale", type=click.FloatRange(0.01, 1), default=1.0, help="Shrink it, for a quick look.")
    @out_option
    def command(scale: float, out: Path) -> None:
        run_scenario(name, SCENARIOS[name], scale, out)

    return command


@main.command("gpu-packing")
@click.option("--openb", type=FOLDER, required=True, help=f"The traces: {OPENB_SOURCE}.")
@click.option("--trace", multiple=True, type=click.Choice(list(gpu_packing.FGD)), help="Only this; may be repeated.")
@click.option("--seeds", type=COUNT, default=10, show_default=True, help="How many runs of each trace.")
@out_option
def pack_gpus(openb: Path, trace: tuple[str, ...], seeds: int, out: Path) -> None:
    """How much of a production cluster's GPUs gets used, beside the published policy FGD."""
    traces = list(trace or gpu_packing.FGD)
    for name in (gpu_packing.NODES, *map(gpu_packing.trace_file, traces)):
        if not (openb / name).is_file():
            raise click.UsageError(f"--openb must name a folder with {name}: {OPENB_SOURCE}")
    run_scenario("gpu-packing", lambda _: gpu_packing.gpu_packing(openb, traces, range(1, seeds + 1)), 1, out)


for scenario in SCENARIOS:
    main.add_command(scenario_command(scenario))
