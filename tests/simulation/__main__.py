"""Runs the deterministic simulation: python -m tests.simulation [--seed N] [--seeds COUNT]"""

import sys
import traceback
from collections import Counter

import click

from tests.simulation.scenario import Scenario


@click.command()
@click.option("--seed", default=0, help="The first seed.")
@click.option("--seeds", default=1, type=click.IntRange(1), help="How many to run.")
def main(seed, seeds):
    """Check asched's promises under simulated faults. A seed always gives the same run."""
    seen, failed = Counter(), 0
    for each in range(seed, seed + seeds):
        try:
            seen += Scenario(each).run()
        except Exception as error:
            failed += 1
            click.echo(f"--seed {each}: {error!r}")
            if seeds == 1:
                traceback.print_exc()
    counts = "".join(f", {count} {what}" for what, count in sorted(seen.items()))
    click.echo(f"{seeds - failed} of {seeds} seeds passed{counts}")
    sys.exit(bool(failed))


main()
