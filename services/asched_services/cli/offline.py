"""What `simulate` and `explain` share: from documents to a simulation that has run."""

import os
from collections.abc import Iterable, Sequence

from asched.config.strict import suggestion
from asched.objects.parse import PluginInputs
from asched.simulation import Arrivals, Simulator, arrivals
from asched_services.cli import terminal
from asched_services.cli.inputs import validated, warn_of
from asched_services.manifests import Document
from asched_services.manifests.objects import repeats


def arrivals_of(documents: Sequence[Document], inputs: PluginInputs | None) -> Arrivals:
    """The objects of expanded documents, in the order in which a simulation meets them."""
    objects = validated(documents, inputs)
    pairs = zip(documents, objects, strict=True)
    warn_of(list(repeats(documents, objects)))
    stamps = ((each.key, d.object["metadata"].get("creationTimestamp")) for d, each in pairs if d.kind == "Pod")
    return arrivals(objects, {key: time for key, time in stamps if isinstance(time, str)})


def settle(simulator: Simulator) -> None:
    total = len(simulator.pending())
    with terminal.progress("Scheduling", total) as advance:
        simulator.settle(lambda undecided: advance(total - undecided))


def pod_key(name: str, namespace: str = "default") -> str:
    return name if "/" in name else f"{namespace}/{name}"


def is_path(word: str) -> bool:
    """For options that take a name or a file."""
    return os.path.exists(word)  # noqa: PTH110 (Path raises if the word is too long for a file's name)


def not_found(what: str, name: str, known: Iterable[str]) -> terminal.BadInput:
    hint = suggestion(name, known)
    return terminal.BadInput(f"the files have no {what} {name}{hint if len(hint) < 300 else ''}")
