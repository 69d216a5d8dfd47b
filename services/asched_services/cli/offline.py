"""What `simulate` and `explain` share: from documents to a simulation that has run."""

import os
from collections.abc import Iterable

from asched.config.strict import suggestion
from asched.objects.parse import PluginInputs
from asched.simulation import Simulator, arrivals
from asched.simulation.scenario import Scenario
from asched.simulation.what_if import recognised
from asched_services.cli import terminal
from asched_services.cli.inputs import validated, warn_of
from asched_services.manifests import Expanded
from asched_services.manifests.objects import repeats


def scenario_of(expanded: Expanded, inputs: PluginInputs | None) -> Scenario:
    """With no what-if."""
    documents, expansion = expanded
    objects = validated(documents, inputs)
    warn_of(list(repeats(documents, objects)))
    pairs = [(recognised(each, document.object), document) for each, document in zip(objects, documents, strict=True)]
    stamps = ((each.key, d.object["metadata"].get("creationTimestamp")) for each, d in pairs if d.kind == "Pod")
    ordered = arrivals((each for each, _ in pairs), {key: time for key, time in stamps if isinstance(time, str)})
    return Scenario(ordered, expansion.admission, expansion.workloads, inputs)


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
