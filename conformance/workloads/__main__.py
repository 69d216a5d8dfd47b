"""The command line."""

import secrets
import sys
from collections import Counter
from pathlib import Path

import click

from conformance import programs
from conformance.control_plane import control_plane
from conformance.workloads import scenarios as generate
from conformance.workloads.real import RealCluster
from conformance.workloads.wave import Wave

DEFAULT_SCENARIOS = 200


@click.command()
@click.option("--seed", type=int, help="Picks the scenarios.  [default: a fresh one]")
@click.option("--scenarios", type=click.IntRange(min=1), default=DEFAULT_SCENARIOS, show_default=True, help="How many.")
@click.option(
    "--only", type=click.IntRange(min=0), multiple=True, help="Only the scenario of this number; may be repeated."
)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="[default: build/conformance/workloads-N]"
)
def main(seed: int | None, scenarios: int, only: tuple[int, ...], out: Path | None) -> None:
    """Apply random workloads to a real control plane, and compare `asched simulate`. Exits 1 on any difference."""
    seed = secrets.randbelow(10**6) if seed is None else seed
    folder = out or programs.BUILD / "conformance" / f"workloads-{seed}"
    folder.mkdir(parents=True, exist_ok=True)
    numbers = sorted(set(only)) or range(scenarios)
    try:
        binaries = programs.find()
    except programs.SetupError as error:
        raise click.ClickException(str(error)) from error
    click.echo(f"Comparing simulate with Kubernetes {programs.scheduler_version(binaries)}, with --seed {seed}")
    seen = Counter[str]()
    faulty = []
    with control_plane(binaries) as plane:
        cluster = RealCluster(plane)
        for index in range(generate.WAVES):
            if chosen := [generate.scenario(seed, number) for number in numbers if number % generate.WAVES == index]:
                wave = Wave(cluster, generate.shared(index), chosen, folder)
                wave.run()
                click.echo(f"wave {index + 1} of {generate.WAVES}: {len(chosen)} scenarios")
                for file, faults in wave.faults.items():
                    click.echo("\n    ".join([f"  {file}", *faults]))
                seen += wave.seen
                faulty += wave.faults
    click.echo(", ".join(f"{count} {what}" for what, count in sorted(seen.items())))
    click.echo(f"{len(numbers)} scenarios, each installed and then changed: {len(faulty)} files show a difference")
    sys.exit(bool(faulty))


if __name__ == "__main__":
    main(prog_name="python -m conformance.workloads")
