"""The `asched` command. Each subcommand is `command` in the module of its name, imported only when it is used."""

import os
from importlib import import_module

import click
from click.shell_completion import CompletionItem

_COMMANDS = {
    "demo": "Schedule a sample fleet, and show what went where and why.",
    "up": "Start all services, with a nats-server unless one is named.",
    "run": "Run one service.",
    "agent": "Make this machine a node, and run what is bound to it.",
    "credentials": "Add a login to the server of `asched up`.",
    "submit": "Run a command somewhere in the fleet.",
    "logs": "Print what a pod or a Job wrote.",
    "apply": "Create or replace the objects in files.",
    "delete": "Delete objects by name, by label or from files.",
    "get": "List pods, nodes, jobs or events.",
    "describe": "Show all that is known of pods or nodes.",
    "top": "Show how full the nodes are.",
    "wait": "Wait until pods or nodes meet a condition.",
    "label": "Set or remove labels of nodes or pods.",
    "taint": "Add taints to nodes, or remove them.",
    "cordon": "Keep new pods off nodes.",
    "uncordon": "Let nodes take new pods again.",
    "drain": "Cordon nodes, and evict their pods within disruption budgets.",
    "watch": "Follow decisions and events as they happen.",
    "status": "Show the state of the services and their queues.",
    "explain": "Say why a pod is pending, or why it goes where it goes.",
    "simulate": "Schedule files with no broker, and ask what if.",
    "recover": "Go on from streams that disagree.",
    "disown": "End a bridge's claim on this prefix.",
}


class _Commands(click.Group):
    """Help and completion come from the table, so that neither waits for numpy or nats-py."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.name = cmd_name
        _read_environment(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command, _repeat_file_option(rest, command) if command else rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        commands = [CompletionItem(name, help=line) for name, line in _COMMANDS.items() if name.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)


def _read_environment(command: click.Command) -> None:
    """`--metrics-port` reads ASCHED_METRICS_PORT in every command. click's own prefix would add the command's name."""
    for option in command.params:
        if isinstance(option, click.Option) and option.envvar is None:
            long_name = next(name for name in option.opts if name.startswith("--"))
            option.envvar = f"ASCHED_{long_name[2:].replace('-', '_').upper()}"
            option.show_envvar = True


def _repeat_file_option(args: list[str], command: click.Command) -> list[str]:
    """The shell makes `-f a.yaml b.yaml` of `-f *.yaml`, but a click option takes one value."""
    spellings = next((option.opts for option in command.params if "--filename" in option.opts), [])
    has_arguments = any(isinstance(each, click.Argument) for each in command.params)
    result: list[str] = []
    for word in args:
        follows_a_file = len(result) > 1 and result[-2] in spellings
        is_file = os.path.isfile(word)  # noqa: PTH113 (Path raises if the word is too long for a file's name)
        if follows_a_file and not word.startswith("-") and (is_file or not has_arguments):
            result.append(result[-2])
        result.append(word)
    return result


@click.group(
    "asched", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="asched", message="asched %(version)s")
def main() -> None:
    """Kubernetes-grade pod scheduling on NATS JetStream.

    Every option also reads ASCHED_<OPTION>. The exit status is 0 when done, 1 on failure, and 2 on wrong usage or
    input.

    \b
    For shell completion (bash, zsh or fish):
      eval "$(_ASCHED_COMPLETE=bash_source asched)"
    """
