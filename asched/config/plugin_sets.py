"""Which plugins run at each extension point, in what order and with what weight, by kube-scheduler's rules."""

from msgspec.structs import astuple

from asched.config.plugin_names import RETIRED, PluginNames
from asched.config.schema import PluginEntry, PluginSets
from asched.config.strict import Faults
from asched.framework.plugin import FrameworkPlugin
from asched.plugins.builtin import DefaultBinder, PrioritySort
from asched.plugins.registry import DEFAULTS

Weights = dict[type[FrameworkPlugin], int]
"""In order of execution."""

_MULTI_POINT = "multiPoint"


def plugins_by_point(schema: PluginSets, names: PluginNames, faults: Faults, field: str) -> dict[str, Weights]:
    sets = dict(zip(schema.__struct_encode_fields__, astuple(schema), strict=True))
    enabled = {
        point: _enabled(each.enabled, point, names, faults, f"{field}.{point}.enabled") for point, each in sets.items()
    }
    disabled = {
        point: _disabled(each.disabled, names, faults, f"{field}.{point}.disabled") for point, each in sets.items()
    }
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
            faults.add(field, f"{needed.name} must be enabled at {point}")
    return by_point


def _enabled(entries: tuple[PluginEntry, ...], point: str, names: PluginNames, faults: Faults, field: str) -> Weights:
    weights: Weights = {}
    for index, entry in enumerate(entries):
        place = f"{field}[{index}].name"
        if (plugin := names.find(entry.name, place)) is None:
            continue
        if plugin in weights:
            faults.add(place, f"{plugin.name} is listed twice")
        elif point != _MULTI_POINT and point not in plugin.points:
            faults.add(place, f"{plugin.name} does not run at {point}, only at {', '.join(plugin.points)}")
        else:
            weights[plugin] = entry.weight
    return weights


def _disabled(entries: tuple[PluginEntry, ...], names: PluginNames, faults: Faults, field: str) -> set[str]:
    disabled = set()
    for index, entry in enumerate(entries):
        if entry.name == "*" or entry.name in RETIRED:
            disabled.add(entry.name)
        elif plugin := names.find(entry.name, f"{field}[{index}].name"):
            disabled.add(plugin.name)
    return disabled


def _without(weights: Weights, disabled: set[str]) -> Weights:
    return {} if "*" in disabled else {each: weight for each, weight in weights.items() if each.name not in disabled}
