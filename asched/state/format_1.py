"""Entries as format 1 stored them, where that differs from today's, and their migration. Checkpoints need none."""

from typing import TYPE_CHECKING, Any, Union, get_args

from msgspec.structs import astuple

from asched.objects.pod import Failure
from asched.state import records
from asched.state.records import Bind, Preempt, Record, SilenceConfirmed, Step, Tagged


class Fail(Tagged, frozen=True):
    """With victims, it stood for a preemption."""

    key: str
    uid: str
    failure: Failure
    nominated: str = ""
    victims: tuple[tuple[str, str], ...] = ()
    violations: int = 0


class Outcome(Tagged, frozen=True):
    """Each step counted by itself."""

    token: str
    judged: int
    checked: int
    steps: list[Bind | Fail]
    tried: int


class RollCall(Tagged, frozen=True):
    """The name of `SilenceConfirmed`."""


if TYPE_CHECKING:
    _Record = Any
else:
    _Record = Union[*(each for each in get_args(Record) if each is not records.Outcome), Outcome, RollCall]


class Entry(records.Entry, frozen=True):
    records: list[_Record]


def migrated(entry: Entry) -> records.Entry:
    writer, author, time, old, *positions = astuple(entry)
    return records.Entry(writer, author, time, [_record(each) for each in old], *positions)


def _record(old: Record | Outcome | RollCall) -> Record:
    if isinstance(old, Outcome):
        return records.Outcome(old.token, old.judged, old.checked, [(_step(each),) for each in old.steps], old.tried)
    return SilenceConfirmed() if isinstance(old, RollCall) else old


def _step(old: Bind | Fail) -> Step:
    if isinstance(old, Bind):
        return old
    return Preempt(*astuple(old)) if old.victims else records.Fail(old.key, old.uid, old.failure, old.nominated)
