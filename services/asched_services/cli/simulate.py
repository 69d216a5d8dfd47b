"""`asched simulate`."""

from collections import defaultdict
from itertools import islice

import click

from asched.config.configuration import Configuration
from asched.framework import wording
from asched.objects.parse.plugin_inputs import union
from asched.simulation import capacity, sizing
from asched.simulation.replay import Replay
from asched.simulation.result import Result, result_of
from asched.simulation.scenario import Run, Scenario, UnknownNameError, with_default_profile
from asched.simulation.what_if import TooManyPodsError
from asched_services.cli import terminal
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.inputs import files_option
from asched_services.cli.namespaces import default_namespace_option
from asched_services.cli.offline import is_path, not_found, settle
from asched_services.cli.scenario import Question, read_question
from asched_services.cli.simulation_result import show_result

_SHOWN_PODS = 10


@click.command()
@files_option()
@default_namespace_option("For the objects that name none, and for --how-many.")
@config_option
@click.option("-o", "--output", type=click.Choice(["text", "wide", "json"]), default="text", help="wide cuts no list.")
@click.option("--drain", multiple=True, metavar="NODE|LABEL=VALUE", help="Cordon nodes, and move their pods.")
@click.option("--drain-zone", multiple=True, metavar="ZONE", help="The same for all nodes of a zone.")
@click.option(
    "--add-nodes",
    type=(click.IntRange(0, sizing.MOST_NEW_NODES), str),
    multiple=True,
    metavar="N NODE|FILE",
    help="Add N nodes like one of the cluster's, or like the one in a file.",
)
@click.option("--nodes-needed", metavar="NODE|FILE", help="Add as many nodes like this one as it takes for all to fit.")
@click.option("--reschedule", is_flag=True, help="Place the running pods anew too.")
@click.option("--how-many", metavar="POD|WORKLOAD|FILE", help="At the end, count how many more of this pod fit.")
@click.option("--replay", is_flag=True, help="Let objects arrive at their creationTimestamp, and pods end in time.")
@click.option("--compare", metavar="FILE|PROFILE", help="Run again with this configuration, or this default profile.")
@click.option("--fail-on-pending", is_flag=True, help="Exit with 1 if a pod stays pending or a workload is left out.")
def command(
    files: tuple[str, ...],
    namespace: str,
    config: str | None,
    output: str,
    drain: tuple[str, ...],
    drain_zone: tuple[str, ...],
    add_nodes: tuple[tuple[int, str], ...],
    nodes_needed: str | None,
    reschedule: bool,
    how_many: str | None,
    replay: bool,
    compare: str | None,
    fail_on_pending: bool,
) -> None:
    """Schedule the pods in files onto the nodes in them, with no broker, and ask what if.

    \b
    asched simulate -f cluster.yaml -f app.yaml --fail-on-pending
    asched simulate -f dump.yaml --drain-zone eu-west-1a --add-nodes 3 node-7
    asched simulate -f dump.yaml -f app.yaml --nodes-needed node-7
    asched simulate -f dump.yaml --reschedule --compare asched-pack
    asched simulate -f last-month.jsonl --replay --compare asched-batch
    """
    if replay and (drain or drain_zone or reschedule or nodes_needed or how_many):
        raise click.UsageError("--replay goes with --add-nodes and --compare, and with no other what-if")
    configuration = read_configuration(config)
    rival = _rival(compare, configuration) if compare else None
    inputs = union(configuration.plugin_inputs, rival.plugin_inputs if rival else None)
    question = read_question(
        files, inputs, namespace, add_nodes=add_nodes, nodes_needed=nodes_needed, how_many=how_many, replay=replay
    )
    scenario = question.scenario._replace(drain=drain, drain_zones=drain_zone, reschedule=reschedule)
    question = question._replace(scenario=scenario)
    result, run = _simulate(question, configuration, config or "built-in")
    _warn_of(run, result)
    if compare and rival:
        result.compared, _ = _simulate(question, rival, compare)
    if output == "json":
        terminal.say_json(result)
    else:
        show_result(result, wide=output == "wide")
    for each in filter(None, (result, result.compared) if fail_on_pending else ()):
        which = f" with {each.configuration}" if compare else ""
        if each.pending:
            raise terminal.Failed(f"{terminal.counted(len(each.pending), 'pod')} pending{which}")
        if each.left_out:
            raise terminal.Failed(f"left out{which}: {wording.some(each.left_out)}")


def _rival(name: str, configuration: Configuration) -> Configuration:
    """A file's configuration, or the given one with the named profile in place of the default."""
    if name in configuration.profiles:
        return with_default_profile(configuration, name)
    if not is_path(name):
        raise terminal.BadInput(f"--compare: {name} is neither a file nor one of {', '.join(configuration.profiles)}")
    return read_configuration(name)


def _simulate(question: Question, configuration: Configuration, name: str) -> tuple[Result, Run]:
    def run_of(scenario: Scenario) -> Run:
        return scenario.run(configuration, settle)

    needed = summary = None
    try:
        if question.timeline:
            replay = Replay(question.scenario, question.timeline, configuration)
            with terminal.progress("Replaying", len(question.timeline.later)) as advance:
                replay.play(advance)
            run, summary = replay.run, replay.history.summary()
        elif question.pool:
            needed, run = sizing.nodes_needed(question.scenario, question.pool, run_of)
        else:
            run = run_of(question.scenario)
    except UnknownNameError as error:
        raise not_found(error.what, error.name, error.known) from None
    except TooManyPodsError as error:
        raise terminal.BadInput(str(error)) from None
    if not run.simulator.state.nodes:
        terminal.warn("the files have no nodes")
    result = result_of(run, name, question.left_out, summary)
    result.nodes_needed = needed
    if question.model:
        with terminal.progress("Counting copies"):
            result.capacity = capacity(run.cluster, question.model)
    return result, run


def _warn_of(run: Run, result: Result) -> None:
    _, unowned, evictions = run.drained
    stalled = evictions.stalled({*unowned, *run.unplaced(pod.key for pod in run.drained.pods)})
    warnings = [
        ("no controller would create these again after a real drain: {}", unowned),
        ("a PodDisruptionBudget would hold up a real drain of {}", evictions.protected),
        ("a real drain cannot evict a pod that has more than one PodDisruptionBudget: {}", evictions.overlapped),
        ("pods that find no place would use up a PodDisruptionBudget, and a real drain would stall at {}", stalled),
        ("these are preempted and created again, and then fit nowhere: {}", result.displaced_pods),
    ]
    for each in filter(lambda each: each.remaining, run.cluster.rollouts):
        subject = f"{each.rollout.workload.kind} {each.rollout.workload.name}"
        terminal.warn(f"the rollout of {subject} would stall, and leave {wording.some(each.remaining)}")
    for message, keys in warnings:
        if keys:
            terminal.warn(message.format(wording.some(keys, _SHOWN_PODS)))
    by_cause = defaultdict[str, list[str]](list)
    for key, cause in run.cluster.refused.items():
        by_cause[cause].append(key)
    for cause, keys in islice(by_cause.items(), _SHOWN_PODS):
        terminal.warn(f"the API server would refuse to create {wording.some(keys)}: {cause}")
