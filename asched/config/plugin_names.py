"""From a name in a configuration to a plugin's class: built in, by entry point, or by import path."""

import pkgutil
from importlib.metadata import entry_points

from asched.config.strict import Faults, suggestion
from asched.framework.plugin import FrameworkPlugin
from asched.objects.errors import InvalidError, quote
from asched.plugin import Plugin
from asched.plugin.adapter import adapted
from asched.plugins.registry import PLUGINS

_ENTRY_POINT_GROUP = "asched.plugins"

RETIRED = {
    **dict.fromkeys(("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"), "NodeVolumeLimits"),
    **dict.fromkeys(
        ("NodeResourcesLeastAllocated", "NodeResourcesMostAllocated", "RequestedToCapacityRatio"),
        "the scoringStrategy of NodeResourcesFit",
    ),
    "NodeLabel": "NodeAffinity",
    "NodePreferAvoidPods": "TaintToleration",
    "SelectorSpread": "PodTopologySpread",
    "ServiceAffinity": "InterPodAffinity",
}
"""Plugins that kube-scheduler has dropped, with their successors. Files that disable them still work there."""


class _UnknownError(InvalidError):
    """No plugin that is built in, advertised or loaded has the name."""


class PluginNames:
    """Once a user's plugin is loaded, it also answers to its own `name`.

    One that fails to load is reported once. Its own name is then not known, so no later name is called unknown.
    """

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._known: dict[str, type[FrameworkPlugin]] = dict(PLUGINS)
        self._broken: set[str] = set()

    def find(self, name: str, field: str) -> type[FrameworkPlugin] | None:
        if not name or name == "*":
            self._faults.add(field, "'*' can stand only under disabled" if name else "is required")
        elif name not in self._known and name not in self._broken:
            try:
                plugin = _checked(name, self._load(name))
                if self._known.setdefault(plugin.name, plugin) is not plugin:
                    raise InvalidError("", f"{quote(name)} is named {quote(plugin.name)}, as another plugin is")
                self._known[name] = plugin
            except _UnknownError as error:
                if not self._broken:
                    self._faults.add(field, error.cause)
            except InvalidError as error:
                self._faults.add(field, error.cause)
                if name not in RETIRED:
                    self._broken.add(name)
        return self._known.get(name)

    def _load(self, name: str) -> object:
        path = name if ":" in name else self._advertised_path(name)
        try:
            return pkgutil.resolve_name(path)
        except (Exception, SystemExit) as error:  # Importing runs the user's code, which may raise anything.
            raise InvalidError("", f"cannot load {quote(path)}: {quote(error, 200)}") from error

    def _advertised_path(self, name: str) -> str:
        advertised = entry_points(group=_ENTRY_POINT_GROUP)
        paths = sorted({f"{point.module}:{point.attr or ''}" for point in advertised.select(name=name)})
        if len(paths) > 1:
            raise InvalidError("", f"several packages offer {quote(name)}; name one of {', '.join(paths)}")
        if paths:
            return paths[0]
        if name in RETIRED:
            raise InvalidError("", f"{name} is no longer part of kube-scheduler; use {RETIRED[name]}")
        if "." in name:
            raise InvalidError("", f"unknown plugin {quote(name)}; an import path reads package.module:Class")
        raise _UnknownError(
            "", f"unknown plugin {quote(name)}{suggestion(name, sorted({*self._known, *advertised.names}))}"
        )


def _checked(name: str, found: object) -> type[FrameworkPlugin]:
    if isinstance(found, type) and issubclass(found, Plugin):
        try:
            found = adapted(found)  # type: ignore[arg-type]  # mypy takes a class for unhashable.
        except InvalidError as error:
            raise InvalidError("", f"{quote(name)} {error.cause}") from None
    if not (isinstance(found, type) and issubclass(found, FrameworkPlugin)):
        raise InvalidError("", f"{quote(name)} is not a subclass of asched.plugin.Plugin")
    if not (isinstance(own_name := getattr(found, "name", None), str) and own_name):
        raise InvalidError("", f"{quote(name)} must set name")
    return found
