"""Making a profile's plugins from its `pluginConfig`."""

from collections.abc import Iterable

from asched.config.plugin_names import PluginNames
from asched.config.schema import API_VERSION, PluginConfig
from asched.config.strict import Faults
from asched.framework.plugin import Args, FrameworkPlugin
from asched.objects.errors import quote


def make_plugins(
    enabled: Iterable[type[FrameworkPlugin]],
    configs: tuple[PluginConfig, ...],
    names: PluginNames,
    faults: Faults,
    field: str,
) -> dict[type[FrameworkPlugin], tuple[FrameworkPlugin, Args]]:
    """The plugins whose args are sound. As upstream, the args of a plugin that is not enabled are checked too."""
    given: dict[type[FrameworkPlugin], tuple[PluginConfig, str]] = {}
    for index, config in enumerate(configs):
        plugin = names.find(config.name, f"{field}[{index}].name")
        if plugin in given:
            faults.add(f"{field}[{index}].name", f"{config.name} is configured twice")
        elif plugin:
            given[plugin] = config, f"{field}[{index}].args"
    wanted = {plugin: (PluginConfig(), f"{field}[{plugin.name}].args") for plugin in enabled}
    made = {}
    for plugin, (config, place) in (wanted | given).items():
        try:
            if (args := _read_args(plugin, config, faults, place)) is not None and plugin in wanted:
                made[plugin] = plugin(args), args
        except Exception as error:  # A user's plugin may raise anything.
            faults.add(place, f"{plugin.name} could not start: {quote(error, 200)}")
    return made


def _read_args(plugin: type[FrameworkPlugin], config: PluginConfig, faults: Faults, field: str) -> Args | None:
    source = dict(config.args)
    before = len(faults.errors)
    for key, expected in (("apiVersion", API_VERSION), ("kind", f"{plugin.name}Args")):
        if key not in plugin.args_type.__struct_encode_fields__ and source.pop(key, None) not in (None, expected):
            faults.add(f"{field}.{key}", f"must be {expected}")
    if (args := faults.read(source, plugin.args_type, field)) is not None:
        for error in args.errors():
            faults.add(error.under(field).field, error.cause)
    return args if len(faults.errors) == before else None
