"""The command line: record a corpus, or take one, and compare asched with it."""

import secrets
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track

from conformance import corpus, generate, programs
from conformance.cluster import Cluster
from conformance.compare import judge_scenario
from conformance.control_plane import control_plane
from conformance.corpus import Json
from conformance.record import record

DEFAULT_SCENARIOS = 14
SHOWN_PER_FAMILY = 3
FOLDER = click.Path(file_okay=False, path_type=Path)


def record_corpus(folder: Path, seed: int, names: list[str], count: int) -> list[Json]:
    binaries = programs.find()
    version, console, families = programs.scheduler_version(binaries), Console(stderr=True), []
    click.echo(f"Recording kube-scheduler {version} with --seed {seed} into {folder}")
    with control_plane(binaries) as plane:
        cluster = Cluster(plane)
        for name in names:
            numbers = track(range(count), f"{name:14}", console=console)
            scenarios = [record(cluster, generate.scenario(seed, name, number)) for number in numbers]
            families.append({"family": name, "kubeScheduler": version, "seed": seed, "scenarios": scenarios})
            corpus.save(folder, families[-1])
    return families


def load_corpus(folder: Path, names: list[str]) -> list[Json]:
    try:
        families = corpus.load(folder)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    if not families:
        raise click.UsageError(f"{folder} holds no recordings (*.json.gz)")
    if missing := [name for name in names if name not in families]:
        raise click.UsageError(f"{folder} holds no recording of {', '.join(missing)}")
    return [families[name] for name in names or families]


def compare_corpus(families: list[Json], verbose: bool) -> bool:
    from asched import Scheduler  # Late, so that a recording is kept even when asched does not import.

    all_matched = all_probes = all_reports = 0
    for family in families:
        results = [judge_scenario(Scheduler, scenario) for scenario in family["scenarios"]]
        matched, probes = sum(count for count, _, _ in results), len(corpus.answers(family))
        reports = [report for _, each, _ in results for report in each]
        click.echo(f"{family['family']}: {matched} / {probes}")
        for report in reports if verbose else reports[:SHOWN_PER_FAMILY]:
            click.echo("  " + report.replace("\n", "\n    "))
        for probe in (probe for _, _, known in results for probe in known):
            click.echo(f"  {probe}: differs on purpose, since kube-scheduler freed a host port that is in use")
        all_matched, all_probes, all_reports = all_matched + matched, all_probes + probes, all_reports + len(reports)
    click.echo(f"{all_matched} of {all_probes} probes match")
    return not all_reports


@click.command()
@click.option("--seed", type=int, help="Picks the scenarios.  [default: a fresh one]")
@click.option("--scenarios", type=click.IntRange(min=1), help=f"How many a family.  [default: {DEFAULT_SCENARIOS}]")
@click.option("--family", multiple=True, type=click.Choice(list(generate.FAMILIES)), help="Only this; may be repeated.")
@click.option("--out", type=FOLDER, help="Where to record.  [default: build/conformance/seed-N]")
@click.option("--replay", type=FOLDER, help="Compare with this recording, and start no Kubernetes.")
@click.option("-v", "--verbose", is_flag=True, help=f"Show every mismatch, not {SHOWN_PER_FAMILY} a family.")
def main(
    seed: int | None,
    scenarios: int | None,
    family: tuple[str, ...],
    out: Path | None,
    replay: Path | None,
    verbose: bool,
) -> None:
    """Record what the real kube-scheduler decides, and compare asched. Exits 1 on any unknown difference."""
    names = list(dict.fromkeys(family))
    if replay:
        if (seed, scenarios, out) != (None, None, None):
            raise click.UsageError("--replay records nothing, so it takes no --seed, --scenarios or --out")
        families = load_corpus(replay, names)
    else:
        seed = secrets.randbelow(10**6) if seed is None else seed
        folder = out or programs.BUILD / "conformance" / f"seed-{seed}"
        try:
            families = record_corpus(folder, seed, names or list(generate.FAMILIES), scenarios or DEFAULT_SCENARIOS)
        except programs.SetupError as error:
            raise click.ClickException(str(error)) from error
    sys.exit(0 if compare_corpus(families, verbose) else 1)


if __name__ == "__main__":
    main(prog_name="python -m conformance")
