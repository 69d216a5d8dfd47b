"""Loading a KubeSchedulerConfiguration."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from asched.config.profile import Profile
from asched.config.profile_reader import ProfileReader
from asched.config.schema import ALIAS, API_VERSION, BUILT_IN_PROFILES, ConfigurationSchema, ProfileSchema
from asched.config.strict import Faults
from asched.framework.plugin import FrameworkPlugin
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_free_name
from asched.objects.parse.plugin_inputs import PluginInputs, union
from asched.objects.pod import DEFAULT_SCHEDULER
from asched.objects.quantity import is_extended
from asched.plugin.adapter import Adapter
from asched.plugins.builtin import DefaultPreemption, Reservations, ReservationsArgs, SchedulingGates
from asched.plugins.devices import Devices

_DEFAULT_QPS = 50.0
_DEFAULT_BURST = 100


@dataclass(frozen=True, eq=False)
class Configuration:
    profiles: dict[str, Profile]
    """By scheduler name, aliases included."""
    initial_backoff_s: float
    max_backoff_s: float
    max_unschedulable_s: float
    share_half_life_s: float
    bind_timeout_s: float
    qps: float
    """The limit on requests to a Kubernetes API server. Infinite if there is none."""
    burst: int
    digest: str
    """Equal, in every process, where the same names run the same plugins with the same weights and args."""
    plugin_inputs: PluginInputs | None
    """What parsing must store for the users' plugins of all profiles."""


class ConfigurationError(ValueError):
    """All that is wrong with a configuration."""

    def __init__(self, errors: list[InvalidError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors


def load_configuration(source: Mapping[str, Any] | None = None) -> Configuration:
    faults = Faults()
    if (schema := faults.read(source, ConfigurationSchema, "")) is None:
        raise ConfigurationError(faults.errors)
    _check_settings(schema, faults)
    profiles: dict[str, Profile] = {}
    effective: dict[str, object] = {}
    for index, each in enumerate(schema.profiles or BUILT_IN_PROFILES):
        name = each.scheduler_name or ""
        field = f"profiles[{index}]"
        if each.scheduler_name is None and len(schema.profiles) == 1:
            name = DEFAULT_SCHEDULER
        _check_scheduler_name(name, profiles, faults, f"{field}.schedulerName")
        profiles[name], effective[name] = _load_profile(name, each, schema, faults, field)
    if faults.errors:
        raise ConfigurationError(faults.errors)
    if DEFAULT_SCHEDULER in profiles and ALIAS not in profiles:
        profiles[ALIAS] = profiles[DEFAULT_SCHEDULER]
        effective[ALIAS] = effective[DEFAULT_SCHEDULER]
    connection = schema.client_connection
    return Configuration(
        profiles=profiles,
        initial_backoff_s=schema.pod_initial_backoff_seconds,
        max_backoff_s=schema.pod_max_backoff_seconds,
        max_unschedulable_s=schema.pod_max_in_unschedulable_pods_seconds,
        share_half_life_s=schema.share_half_life_seconds,
        bind_timeout_s=schema.bind_timeout_seconds,
        qps=math.inf if connection.qps < 0 else connection.qps or _DEFAULT_QPS,
        burst=connection.burst or _DEFAULT_BURST,
        digest=_digest(effective),
        plugin_inputs=union(*(_inputs_of(profile) for profile in profiles.values())),
    )


def _check_settings(schema: ConfigurationSchema, faults: Faults) -> None:
    if schema.api_version != API_VERSION:
        faults.add("apiVersion", f"{quote(schema.api_version)} is not supported; use {API_VERSION}")
    if schema.extenders:
        faults.add("extenders", "are not supported; write the rule as a Python plugin")
    for index, resource in enumerate(schema.device_resources):
        if not is_extended(resource) or resource.split() != [resource]:
            faults.add(f"deviceResources[{index}]", f"{quote(resource)} is not a name such as example.com/gpu")
    initial_s, max_s = schema.pod_initial_backoff_seconds, schema.pod_max_backoff_seconds
    if max_s < initial_s and faults.is_readable("podInitialBackoffSeconds"):
        faults.add("podMaxBackoffSeconds", f"{max_s:g} must be at least podInitialBackoffSeconds, {initial_s:g}")


def _check_scheduler_name(name: str, taken: Mapping[str, Profile], faults: Faults, field: str) -> None:
    try:
        if check_free_name(name, field) in taken:
            faults.add(field, f"{quote(name)} names an earlier profile too")
    except InvalidError as error:
        faults.add(field, error.cause)


def _load_profile(
    name: str, schema: ProfileSchema, settings: ConfigurationSchema, faults: Faults, field: str
) -> tuple[Profile, object]:
    """The profile, and all about it that bears on decisions."""
    reader = ProfileReader(faults)
    at = reader.plugins_by_point(schema.plugins, f"{field}.plugins")
    made = reader.make_plugins(chain(*at.values()), schema.plugin_config, f"{field}.pluginConfig")
    devices = Devices(settings.device_resources)  # No profile may leave it out, or its pods would overfill a GPU.
    filters = [*(made[each][0] for each in at["filter"] if each in made), devices]
    scorers = tuple((made[each][0], weight) for each, weight in at["score"].items() if each in made)
    reserves = made[Reservations][1] if Reservations in at["postFilter"] and Reservations in made else None
    profile = Profile(
        name=name,
        filters=tuple(_guarded(filters, [plugin for plugin, _ in scorers])),
        scorers=scorers,
        gates=SchedulingGates in at["preEnqueue"],
        preempts=not settings.disable_preemption and DefaultPreemption in at["postFilter"],
        patience_s=reserves.patience_seconds if isinstance(reserves, ReservationsArgs) else 0,
    )
    args = {
        each.name: (each.__module__, each.__qualname__, each.effective_args(made[each][1]))
        for each in (*at["filter"], *at["score"])
        if each in made
    }
    weights = {each.name: weight for each, weight in at["score"].items()}
    filter_names = [each.name for each in at["filter"]]
    return profile, (
        filter_names,
        weights,
        args,
        profile.gates,
        profile.preempts,
        profile.patience_s,
        devices.resources,
    )


def _guarded(filters: list[FrameworkPlugin], scorers: list[FrameworkPlugin]) -> Iterator[FrameworkPlugin]:
    """The filters, with a check of its inputs before each user's plugin. Those of mere scores come last."""
    for plugin in dict.fromkeys(filters + scorers):
        if isinstance(plugin, Adapter) and plugin.inputs is not None:
            yield plugin.inputs
        if plugin in filters:
            yield plugin


def _inputs_of(profile: Profile) -> PluginInputs | None:
    plugins = (*profile.filters, *(plugin for plugin, _ in profile.scorers))
    return union(*(plugin.plugin_inputs for plugin in plugins if isinstance(plugin, Adapter)))


def _digest(effective: Mapping[str, object]) -> str:
    plain = msgspec.to_builtins(effective, str_keys=True, order="deterministic")
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:12]
