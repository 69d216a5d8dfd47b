"""How `asched get` prints objects of any kind: once, or as they change."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import anyio
import click
import msgspec

from asched.bus.client import Event, GangView, List, NodeView, PodView, QueueView, WorkloadView
from asched_services.cli import terminal
from asched_services.manifests import to_yaml

View = TypeVar("View", bound=PodView | NodeView | Event | QueueView | GangView | WorkloadView)

_POLL_PAUSE_S = 1


@dataclass
class Printer(Generic[View]):
    noun: str
    output: str | None
    rows: Callable[[View], list[terminal.Row]]
    namespace: str | None
    """Empty for all of them, and None for a kind that has none."""
    name: str = ""
    plural: str = ""
    """For the note that there are none, if it says more than the noun."""
    _table: terminal.GrowingTable = field(default_factory=terminal.GrowingTable, init=False)

    def show(self, listing: List[View] | list[View], *, if_absent: str = "") -> None:
        """The whole answer. It ends the command if the named object is not there, and then adds `if_absent`."""
        found = _items(listing)
        where = f" in namespace {self.namespace}" if self.namespace else ""
        if self.name and not found:
            raise terminal.Failed(f"{self.noun} {self.name} not found{where}{if_absent}")
        if self.output in ("json", "yaml"):
            whole = listing if isinstance(listing, List) else {"apiVersion": "v1", "kind": "List", "items": found}
            dump(found[0] if self.name and self.namespace != "" else whole, self.output)
        elif found:
            self.add(found)
        else:
            terminal.note(f"No {self.plural or f'{self.noun}s'} found{where}.")

    def add(self, views: Sequence[View]) -> None:
        """A part of an answer that goes on."""
        if self.output in ("json", "yaml"):
            for view in views:
                dump(view, self.output, is_one_of_many=True)
        elif self.output == "name":
            terminal.say_all([f"{self.noun}/{view.metadata.name}" for view in views])
        else:
            self._table.add_named([row for view in views for row in self.rows(view)])

    async def ask(self, fetch: Callable[[], Awaitable[List[View] | list[View]]], *, watch: bool) -> None:
        """For the kinds that the services cannot watch: with `watch` it asks again and again, and adds what differs."""
        if not watch:
            self.show(await fetch())
            return
        shown: dict[tuple[str, str, str], View] = {}
        while True:
            found = {_identity(view): view for view in _items(await fetch())}
            self.add([view for key, view in found.items() if shown.get(key) != view])
            for namespace, name, _ in sorted(shown.keys() - found.keys()):
                terminal.note(f"The {self.noun} {f'{namespace}/' * bool(namespace)}{name} has left the list.")
            shown = found
            await anyio.sleep(_POLL_PAUSE_S)


def dump(value: object, output: str, *, is_one_of_many: bool = False) -> None:
    if output == "json":
        terminal.say_json(value)
    else:
        click.echo("---\n" * is_one_of_many + to_yaml(msgspec.to_builtins(value)), nl=False)


def _items(listing: List[View] | list[View]) -> list[View]:
    return listing.items if isinstance(listing, List) else listing


def _identity(view: View) -> tuple[str, str, str]:
    return view.metadata.namespace, view.metadata.name, view.metadata.uid
