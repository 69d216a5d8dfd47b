"""`asched explain`."""

from collections.abc import Iterable, Sequence
from functools import partial

import click
import msgspec

from asched.bus.client import Client
from asched.config.configuration import Configuration
from asched.explain.report import Report
from asched.objects.pod import Pod
from asched.simulation import Reporter
from asched_services.cli import terminal
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.inputs import expanded, files_option, read_manifests, validated
from asched_services.cli.live import Live, live_options
from asched_services.cli.namespaces import default_namespace_option, with_default_namespace
from asched_services.cli.offline import not_found, pod_key, scenario_of, settle
from asched_services.cli.report_text import show_report
from asched_services.manifests import Document, Expanded

_MOST_REPORTS = 10


@click.command()
@click.argument("pod", required=False)
@files_option(required=False)
@default_namespace_option("For POD, and for the objects in the files that name none.")
@config_option
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="json names every node.")
@live_options
def command(
    pod: str | None, files: tuple[str, ...], namespace: str, config: str | None, output: str, live: Live
) -> None:
    """Say why a pod is pending, where it would go, or why it went where it is. It changes nothing.

    \b
    asched explain web-0                    a pod of the running cluster
    asched explain -f pod.yaml              a pod that might be sent to it
    asched explain -f cluster.yaml [web-0]  offline, since the files have nodes
    """
    if not pod and not files:
        raise click.UsageError("Name a pod, or give files with -f.")
    key = pod_key(pod, namespace) if pod else None
    given = expanded(with_default_namespace(read_manifests(files), namespace) if files else [])
    documents = given.documents
    if any(document.kind == "Node" for document in documents):
        reports = _offline(given, key, read_configuration(config))
    else:
        pods = _unsent(documents, key) if files else [str(key)]
        reports = live.run(partial(_ask, pods))
    if output == "json":
        terminal.say_json(reports[0] if key else reports)
        return
    for index, report in enumerate(reports):
        if index:
            terminal.say()
        show_report(report)


def _offline(given: Expanded, key: str | None, configuration: Configuration) -> list[Report]:
    """The files are simulated, so that the answer agrees with `asched simulate`."""
    run = scenario_of(given, configuration.plugin_inputs).start(configuration)
    simulator = run.simulator
    if key and key not in simulator.state.pods:
        raise not_found("pod", key, simulator.state.pods)
    watched = [key] if key else _distinct(simulator.pending())
    if not watched:
        raise terminal.BadInput("no pod in the files is waiting for a node; name the one to explain")
    reporting = Reporter(simulator, watched[:_MOST_REPORTS])
    run.settle(settle)
    keys = [key] if key else _first(_distinct(simulator.pending()) or watched)
    for victim in (each.pod for each in simulator.evictions):
        if victim.key in keys:
            terminal.warn(f"{victim.key} is later preempted from {victim.node}")
    return [reporting.report(each) for each in keys]


def _unsent(documents: Sequence[Document], key: str | None) -> list[str | dict[str, object]]:
    pairs = zip(validated(documents), documents, strict=True)
    pods = {each.key: (each, document.object) for each, document in pairs if isinstance(each, Pod)}
    if key and key not in pods:
        raise not_found("pod", key, pods)
    if not pods:
        raise terminal.BadInput("the files have no pod to explain")
    return [pods[each][1] for each in ([key] if key else _first(_distinct(pod for pod, _ in pods.values())))]


def _distinct(pods: Iterable[Pod]) -> list[str]:
    """One pod of each controller, or of each set of equals."""
    first: dict[object, str] = {}
    for pod in pods:
        first.setdefault((pod.namespace, pod.shape.owner) if pod.shape.owner else pod.shape, pod.key)
    return list(first.values())


def _first(keys: list[str]) -> list[str]:
    if len(keys) > _MOST_REPORTS:
        terminal.note(f"These are the first {_MOST_REPORTS} of {len(keys):,} different pods. Name one to see it.")
    return keys[:_MOST_REPORTS]


async def _ask(pods: Sequence[str | dict[str, object]], client: Client) -> list[Report]:
    return [msgspec.convert(await client.explain(pod), Report) for pod in pods]
