"""The option `--config`, and reading the file that it names."""

import click

from asched.config.configuration import Configuration, ConfigurationError, load_configuration
from asched_services.cli import terminal
from asched_services.manifests import InputError, read_one

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False),
    help="A KubeSchedulerConfiguration, as YAML or JSON.",
)


def read_configuration(path: str | None) -> Configuration:
    """The built-in profiles if there is no path."""
    if path is None:
        return load_configuration()
    with terminal.as_bad_input():
        document = read_one(path)
    try:
        return load_configuration(document.manifest)
    except ConfigurationError as invalid:
        errors = (InputError(document.source, error.cause, error.field) for error in invalid.errors)
        raise terminal.BadInput(*map(str, errors)) from None
