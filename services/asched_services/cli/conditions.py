"""What `asched wait --for` can wait for."""

import re
from collections.abc import Callable
from typing import Any

import click
import msgspec

from asched.bus.client import NodeView, PodView
from asched.objects.errors import quote
from asched.objects.parse.node import PRESSURE_TAINTS

Condition = Callable[[PodView | NodeView], bool]

_POD_CONDITIONS = ("PodScheduled", "Ready", "DisruptionTarget")
_NODE_CONDITIONS = ("Ready", *PRESSURE_TAINTS)
_STEP = r"\.((?:[^.\[\]\\{}*]|\\.)+)|\[([0-9]{1,9})\]"
_JSONPATH = re.compile(rf"""jsonpath=['"]?\{{?(?P<path>(?:{_STEP})+?)\}}?['"]?(?:==?(?P<value>.*))?""")


def parse_condition(text: str, *, of_pods: bool) -> Condition:
    if text.lower() == "create":
        return lambda _: True
    if text.lower().startswith("condition="):
        name, _, status = text.partition("=")[2].lower().partition("=")
        known = _POD_CONDITIONS if of_pods else _NODE_CONDITIONS
        if name not in map(str.lower, known) or status not in ("", "true", "false", "unknown"):
            raise _bad(f"a condition is one of {', '.join(known)}, and its status True, False or Unknown")
        return lambda view: _statuses(view).get(name, "false") == (status or "true")
    if match := _JSONPATH.fullmatch(text):
        steps = [
            int(index) if index else re.sub(r"\\(.)", r"\1", key) for key, index in re.findall(_STEP, match["path"])
        ]
        wanted = match["value"] and match["value"].strip("'\"")
        return lambda view: (found := _at(view, steps)) is not None and wanted in (None, found)
    raise _bad(
        f"{quote(text)} is not create, delete, condition=NAME or a plain path such as jsonpath={{.status.phase}}=Failed"
    )


def _bad(message: str) -> click.BadParameter:
    return click.BadParameter(message, param_hint="--for")


def _statuses(view: PodView | NodeView) -> dict[str, str]:
    statuses = {each.type.lower(): each.status.lower() for each in view.status.conditions}
    if isinstance(view, PodView):
        statuses["ready"] = str(view.status.phase == "Running" and not view.evicted).lower()
    return statuses


def _at(view: PodView | NodeView, steps: list[int | str]) -> str | None:
    value: Any = msgspec.to_builtins(view)
    try:
        for step in steps:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
