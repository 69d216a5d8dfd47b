"""From a profile's `plugins` and `pluginConfig` to its plugins, by kube-scheduler's rules."""

from collections.abc import Iterable

from msgspec.structs import astuple

from asched.config.plugin_names import RETIRED, PluginNames
from asched.config.schema import API_VERSION, PluginConfig, PluginEntry, PluginSets
from asched.config.strict import Faults
from asched.framework.plugin import Args, FrameworkPlugin
from asched.objects.errors import quote
from asched.plugins.builtin import DefaultBinder, PrioritySort
from asched.plugins.registry import DEFAULTS

Weights = dict[type[FrameworkPlugin], int]
"""In order of execution."""

_MULTI_POINT = "multiPoint"


class ProfileReader:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._names = PluginNames(faults)

    def plugins_by_point(self, schema: PluginSets, field: str) -> dict[str, Weights]:
        """Which plugins run at each extension point, in what order and with what weight."""
        sets = dict(zip(schema.__struct_encode_fields__, astuple(schema), strict=True))
        enabled = {
            point: self._enabled(each.enabled, point, f"{field}.{point}.enabled") for point, each in sets.items()
        }
        disabled = {point: self._disabled(each.disabled, f"{field}.{point}.disabled") for point, each in sets.items()}
        # A default that is listed again keeps its place, unless it is also disabled.
        everywhere = _without(DEFAULTS, disabled[_MULTI_POINT]) | enabled.pop(_MULTI_POINT)
        by_point = {}
        for point, listed in enabled.items():
            inherited = {
                each: weight for each, weight in _without(everywhere, disabled[point]).items() if point in each.points
            }
            # Those listed here as well as inherited go first, and those only listed here go last.
            order = [*(each for each in listed if each in inherited), *inherited, *listed]
            weights = inherited | listed
            by_point[point] = {each: weights[each] or 1 for each in order}
        for point, needed in (("queueSort", PrioritySort), ("bind", DefaultBinder)):
            if not by_point[point]:
                self._faults.add(field, f"{needed.name} must be enabled at {point}")
        return by_point

    def _enabled(self, entries: tuple[PluginEntry, ...], point: str, field: str) -> Weights:
        weights: Weights = {}
        for index, entry in enumerate(entries):
            place = f"{field}[{index}].name"
            if (plugin := self._names.find(entry.name, place)) is None:
                continue
            if plugin in weights:
                self._faults.add(place, f"{plugin.name} is listed twice")
            elif point != _MULTI_POINT and point not in plugin.points:
                self._faults.add(place, f"{plugin.name} does not run at {point}, only at {', '.join(plugin.points)}")
            else:
                weights[plugin] = entry.weight
        return weights

    def _disabled(self, entries: tuple[PluginEntry, ...], field: str) -> set[str]:
        disabled = set()
        for index, entry in enumerate(entries):
            if entry.name == "*" or entry.name in RETIRED:
                disabled.add(entry.name)
            elif plugin := self._names.find(entry.name, f"{field}[{index}].name"):
                disabled.add(plugin.name)
        return disabled

    def make_plugins(
        self, enabled: Iterable[type[FrameworkPlugin]], configs: tuple[PluginConfig, ...], field: str
    ) -> dict[type[FrameworkPlugin], tuple[FrameworkPlugin, Args]]:
        """The plugins whose args are sound. As upstream, the args of a plugin that is not enabled are checked too."""
        given: dict[type[FrameworkPlugin], tuple[PluginConfig, str]] = {}
        for index, config in enumerate(configs):
            plugin = self._names.find(config.name, f"{field}[{index}].name")
            if plugin in given:
                self._faults.add(f"{field}[{index}].name", f"{config.name} is configured twice")
            elif plugin:
                given[plugin] = config, f"{field}[{index}].args"
        wanted = {plugin: (PluginConfig(), f"{field}[{plugin.name}].args") for plugin in enabled}
        made = {}
        for plugin, (config, place) in (wanted | given).items():
            try:
                if (args := self._read_args(plugin, config, place)) is not None and plugin in wanted:
                    made[plugin] = plugin(args), args
            except Exception as error:  # A user's plugin may raise anything.
                self._faults.add(place, f"{plugin.name} could not start: {quote(error, 200)}")
        return made

    def _read_args(self, plugin: type[FrameworkPlugin], config: PluginConfig, field: str) -> Args | None:
        source = dict(config.args)
        before = len(self._faults.errors)
        for key, expected in (("apiVersion", API_VERSION), ("kind", f"{plugin.name}Args")):
            if key not in plugin.args_type.__struct_encode_fields__ and source.pop(key, None) not in (None, expected):
                self._faults.add(f"{field}.{key}", f"must be {expected}")
        if (args := self._faults.read(source, plugin.args_type, field)) is not None:
            for error in args.errors():
                self._faults.add(error.under(field).field, error.cause)
        return args if len(self._faults.errors) == before else None


def _without(weights: Weights, disabled: set[str]) -> Weights:
    return {} if "*" in disabled else {each: weight for each, weight in weights.items() if each.name not in disabled}
