"""KEY=VALUE, in options and in output."""

from collections.abc import Callable, Mapping
from typing import Any

import click


def pairs_option(name: str, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives the command a dict."""
    return click.option(name, multiple=True, metavar="KEY=VALUE", callback=_parsed, help=f"{text} May be repeated.")


def as_words(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in sorted(values.items())]


def _parsed(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    if bad := next((word for word in words if word.find("=") < 1), None):
        raise click.BadParameter(f"{bad!a} is not KEY=VALUE")
    return {key: value for key, _, value in (word.partition("=") for word in words)}
