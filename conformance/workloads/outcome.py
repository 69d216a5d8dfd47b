"""What is compared: the pods that were made, and how many of them are pending."""

import contextlib
import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from asched.config.configuration import load_configuration
from asched.objects.parse import parse_manifest
from asched.objects.pod import Pod
from asched.objects.storage import PersistentVolumeClaim
from asched.simulation.scenario import Run
from asched_services.cli.scenario import read_question
from conformance.corpus import Json

Outcome = Counter[str]
"""Facts, each with the number of pods that it holds for."""


def simulate(file: Path, manifests: list[Json], *, drain: str = "", **options: Any) -> Run:
    """As the command does, on a file that stays for whoever wants to try it."""
    file.write_text(json.dumps({"kind": "List", "items": manifests}, indent=1))
    with contextlib.redirect_stderr(io.StringIO()):
        scenario = read_question([str(file)], None, **options).scenario
    return scenario._replace(drain=[drain] if drain else []).run(load_configuration(None))


def of_simulation(run: Run, ordered: Collection[str]) -> Outcome:
    state = run.simulator.state
    return _outcome(state.pods.values(), state.catalog.of(PersistentVolumeClaim), ordered)


def of_cluster(manifests: Iterable[Json], ordered: Collection[str]) -> Outcome:
    records = [parse_manifest(each["kind"], each) for each in manifests]
    claims = {each.key: each for each in records if isinstance(each, PersistentVolumeClaim)}
    return _outcome([each for each in records if isinstance(each, Pod)], claims, ordered)


def _outcome(pods: Iterable[Pod], claims: Mapping[str, PersistentVolumeClaim], ordered: Collection[str]) -> Outcome:
    """An ordered StatefulSet stops at its first pending pod, and `simulate` goes on. So only that one counts."""
    facts = Outcome()
    for pod in pods:
        app = pod.shape.labels["app"]
        state = f"{app} is {'bound' if pod.node else 'pending'}"
        if app in ordered and not pod.node:
            facts[state] = 1
            continue
        kind = pod.shape.owner[0] if pod.shape.owner else "no controller"
        name = pod.name if kind == "StatefulSet" and app not in ordered else app
        classes = [claims[key].storage_class if key in claims else None for key in pod.claims]
        facts.update([state, f"{name} of {kind} requests {pod.shape.spec.requests} and has claims of {classes}"])
    return facts


def differences(real: Outcome, simulated: Outcome) -> list[str]:
    facts = sorted(fact for fact in real | simulated if real[fact] != simulated[fact])
    return [f"{fact}: {real[fact]} in Kubernetes, {simulated[fact]} in asched" for fact in facts]
