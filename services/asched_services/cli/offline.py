"""What `simulate` and `explain` share: from documents to a simulation that has run."""

import os
from collections.abc import Iterable

from asched.config.strict import suggestion
from asched.objects.base import Object
from asched.objects.errors import InvalidError
from asched.objects.parse import PluginInputs
from asched.simulation import Simulator, arrivals
from asched.simulation.scenario import Scenario
from asched.simulation.timeline import Timeline, arrival_of, duration_of, in_time
from asched.simulation.what_if import recognised
from asched_services.cli import terminal
from asched_services.cli.inputs import validated, warn_of
from asched_services.manifests import Document, Expanded
from asched_services.manifests.objects import repeats


def scenario_of(expanded: Expanded, inputs: PluginInputs | None) -> Scenario:
    """With no what-if."""
    pairs = _objects(expanded, inputs)
    stamps = ((each.key, d.object["metadata"].get("creationTimestamp")) for each, d in pairs if d.kind == "Pod")
    ordered = arrivals((each for each, _ in pairs), {key: time for key, time in stamps if isinstance(time, str)})
    expansion = expanded.expansion
    return Scenario(ordered, expansion.admission, expansion.workloads, inputs, rollouts=expansion.rollouts)


def replay_of(expanded: Expanded, inputs: PluginInputs | None) -> tuple[Scenario, Timeline]:
    """The scenario has what is there at the start. What a workload makes arrives with the workload."""
    if rolling := [each.workload.name for each in expanded.expansion.rollouts]:
        raise terminal.BadInput(f"--replay cannot play a rollout, and the files change the template of {rolling[0]}")
    timed = []
    durations = {}
    for (each, document), item in zip(_objects(expanded, inputs), expanded.expansion.items, strict=True):
        source = item.document
        try:
            timed.append((each, arrival_of(source.object)))
            source = document
            if document.kind == "Pod" and (seconds := duration_of(document.object)) is not None:
                durations[each.key] = seconds
        except InvalidError as error:
            raise terminal.BadInput(str(source.error(error.field, error.cause))) from None
    (_, first), *later = in_time(timed)
    scenario = Scenario(first, expanded.expansion.admission, expanded.expansion.workloads, inputs)
    return scenario, Timeline(later, durations)


def _objects(expanded: Expanded, inputs: PluginInputs | None) -> list[tuple[Object, Document]]:
    documents = expanded.documents
    objects = validated(documents, inputs)
    warn_of(list(repeats(documents, objects)))
    return [(recognised(each, document.object), document) for each, document in zip(objects, documents, strict=True)]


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
