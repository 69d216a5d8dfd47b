"""`-o json` and `-o yaml` of `asched get`."""

import click
import msgspec

from asched_services.cli import terminal
from asched_services.manifests import to_yaml


def dump(value: object, output: str, *, is_one_of_many: bool = False) -> None:
    if output == "json":
        terminal.say_json(value)
    else:
        click.echo("---\n" * is_one_of_many + to_yaml(msgspec.to_builtins(value)), nl=False)
