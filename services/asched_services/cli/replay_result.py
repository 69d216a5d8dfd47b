"""A replay's result for people."""

from collections import Counter
from collections.abc import Mapping

from asched.framework import wording
from asched.simulation.history import Summary, Waits
from asched.simulation.result import Result
from asched_services.cli.terminal import counted, say, section, table


def show_replay(*results: Result) -> None:
    for place, result in enumerate(results):
        assert result.replay
        if place:
            say()
        causes = Counter(each.cause or "Preempted" for each in result.evictions)
        evicted = "".join(f", {count:,} {cause}" for cause, count in sorted(causes.items()))
        which = f"With {result.configuration}: " if len(results) > 1 else ""
        bound = f"{counted(len(result.bindings), 'pod')} bound in {wording.duration(result.replay.seconds)}"
        say(f"{which}{bound}{evicted}, {len(result.pending):,} pending at the end")
        if result.replay.waits:
            _show_waits("SIZE", result.replay.waits_by_size | {"all": result.replay.waits})
            _show_waits("QUEUE", result.replay.waits_by_queue)
        _show_periods(result.replay)


def _show_waits(by: str, groups: Mapping[str, Waits]) -> None:
    section(f"Waits by {by.lower()}")
    rows = [
        (name, f"{waits.jobs:,}", *map(wording.duration, (waits.mean, waits.median, waits.longest)))
        for name, waits in groups.items()
    ]
    table((by, "JOBS", "MEAN", "MEDIAN", "LONGEST"), rows, indent=2)


def _show_periods(summary: Summary) -> None:
    if not summary.periods:
        return
    section("Utilisation")
    resources = sorted({resource for period in summary.periods for resource in period.utilisation})
    rows = [
        (
            wording.duration(period.start),
            *(f"{period.utilisation[each]:.1%}" if each in period.utilisation else "-" for each in resources),
            f"{period.pods_pending:,.1f}",
        )
        for period in summary.periods
    ]
    table(("FROM", *map(str.upper, resources), "PENDING"), rows, indent=2)
