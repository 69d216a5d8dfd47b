"""What `asched get` does alike for every kind."""

import anyio
import pytest

from asched.bus.client import QueueView
from asched.bus.queries import ObjectMeta
from asched.bus.sharing import QueueSpec, QueueStatus
from asched_services.cli import printing
from asched_services.cli.live import Live
from tests.support.commands import asched


def queue(name, weight=1):
    return QueueView(ObjectMeta(name), QueueSpec(weight), QueueStatus({}, {}, {}))


def test_a_polled_watch_prints_only_what_is_new_or_has_changed(capsys, monkeypatch):
    monkeypatch.setattr(printing, "_POLL_PAUSE_S", 0)
    answers = [[], [queue("a")], [queue("a"), queue("b")], [queue("a", 2), queue("b")], [], [queue("b")]]

    async def fetch():
        return answers.pop(0)

    printer = printing.Printer("queue", None, lambda each: [{"NAME": each.key, "WEIGHT": each.spec.weight}], None)
    with pytest.raises(IndexError, match="empty list"):
        anyio.run(lambda: printer.ask(fetch, watch=True))
    printed = capsys.readouterr()
    assert printed.out.split() == ["NAME", "WEIGHT", "a", "1", "b", "1", "a", "2", "b", "1"]
    assert printed.err.splitlines() == [f"The queue {name} has left the list." for name in "ab"]


@pytest.mark.parametrize("arguments", ["pods", "queues -w"])
def test_watch_events_are_refused_where_there_are_none(arguments):
    assert "needs -w" in asched("get", *arguments.split(), "--output-watch-events", status=2).stderr


@pytest.mark.parametrize("kind", ["pods", "events", "queues", "gangs", "jobs"])
def test_an_interrupted_list_fails_and_an_interrupted_watch_does_not(monkeypatch, kind):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Live, "run", interrupted)
    assert "Aborted" in asched("get", kind, status=1).stderr
    assert asched("get", kind, "-w").stderr == ""
