"""`asched simulate`."""

import click

from asched.config.configuration import Configuration
from asched.framework import wording
from asched.objects.parse.plugin_inputs import union
from asched.objects.pod import Pod
from asched.simulation import Drained, capacity
from asched.simulation.result import Result, result_of
from asched.simulation.scenario import Scenario, UnknownNameError, with_default_profile
from asched_services.cli import terminal
from asched_services.cli.configuration import config_option, read_configuration
from asched_services.cli.inputs import files_option
from asched_services.cli.offline import is_path, not_found, settle
from asched_services.cli.scenario import model_pod, read_scenario
from asched_services.cli.simulation_result import show_result

_MOST_NEW_NODES = 100_000


@click.command()
@files_option()
@config_option
@click.option("-o", "--output", type=click.Choice(["text", "wide", "json"]), default="text", help="wide cuts no list.")
@click.option("--drain", multiple=True, metavar="NODE|LABEL=VALUE", help="Cordon nodes, and move their pods.")
@click.option("--drain-zone", multiple=True, metavar="ZONE", help="The same for all nodes of a zone.")
@click.option(
    "--add-nodes",
    type=(click.IntRange(0, _MOST_NEW_NODES), str),
    multiple=True,
    metavar="N NODE|FILE",
    help="Add N nodes like one of the cluster's, or like the one in a file.",
)
@click.option("--reschedule", is_flag=True, help="Place the running pods anew too.")
@click.option("--how-many", metavar="POD|FILE", help="At the end, count how many more of this pod fit.")
@click.option("--compare", metavar="FILE|PROFILE", help="Run again with this configuration, or this default profile.")
@click.option("--fail-on-pending", is_flag=True, help="Exit with 1 if any pod stays pending.")
def command(
    files: tuple[str, ...],
    config: str | None,
    output: str,
    drain: tuple[str, ...],
    drain_zone: tuple[str, ...],
    add_nodes: tuple[tuple[int, str], ...],
    reschedule: bool,
    how_many: str | None,
    compare: str | None,
    fail_on_pending: bool,
) -> None:
    """Schedule the pods in files onto the nodes in them, with no broker, and ask what if.

    \b
    asched simulate -f cluster.yaml -f app.yaml --fail-on-pending
    asched simulate -f dump.yaml --drain-zone eu-west-1a --add-nodes 3 node-7
    asched simulate -f dump.yaml --reschedule --compare asched-pack
    """
    configuration = read_configuration(config)
    rival = _rival(compare, configuration) if compare else None
    inputs = union(configuration.plugin_inputs, rival.plugin_inputs if rival else None)
    scenario = read_scenario(files, add_nodes, inputs)
    scenario = scenario._replace(drain=drain, drain_zones=drain_zone, reschedule=reschedule)
    model = model_pod(scenario, how_many, inputs) if how_many else None
    result, drained = _simulate(scenario, configuration, config or "built-in", model)
    _warn_of_drain(drained)
    if compare and rival:
        result.compared, _ = _simulate(scenario, rival, compare, model)
    if output == "json":
        terminal.say_json(result)
    else:
        show_result(result, wide=output == "wide")
    for each in (result, result.compared):
        if fail_on_pending and each and each.pending:
            which = f" with {each.configuration}" if compare else ""
            raise terminal.Failed(f"{terminal.counted(len(each.pending), 'pod')} pending{which}")


def _rival(name: str, configuration: Configuration) -> Configuration:
    """A file's configuration, or the given one with the named profile in place of the default."""
    if name in configuration.profiles:
        return with_default_profile(configuration, name)
    if not is_path(name):
        raise terminal.BadInput(f"--compare: {name} is neither a file nor one of {', '.join(configuration.profiles)}")
    return read_configuration(name)


def _simulate(scenario: Scenario, configuration: Configuration, name: str, model: Pod | None) -> tuple[Result, Drained]:
    try:
        run = scenario.run(configuration, settle)
    except UnknownNameError as error:
        raise not_found(error.what, error.name, error.known) from None
    if not run.simulator.state.nodes:
        terminal.warn("the files have no nodes")
    result = result_of(run, name)
    if model:
        with terminal.progress("Counting copies"):
            result.capacity = capacity(run.simulator.state, configuration, model)
    return result, run.drained


def _warn_of_drain(drained: Drained) -> None:
    if drained.unowned:
        terminal.warn(f"no controller would create these again after a real drain: {wording.some(drained.unowned)}")
    if drained.protected:
        terminal.warn(f"a PodDisruptionBudget would hold up a real drain of {wording.some(drained.protected)}")
