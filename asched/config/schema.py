"""The keys of a KubeSchedulerConfiguration, and the profiles that stand in where it has none."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from asched.objects.pod import DEFAULT_SCHEDULER
from asched.plugins.registry import CLASSIC

API_VERSION = "kubescheduler.config.k8s.io/v1"
ALIAS = "asched"

_INT32_MAX = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=_INT32_MAX)]
Percentage = Annotated[int, Meta(ge=0, le=100)]
Seconds = Annotated[float, Meta(gt=0, le=_INT32_MAX)]


class Section(Struct, frozen=True, rename="camel"):
    pass


class PluginEntry(Section, frozen=True):
    name: str = ""
    weight: Count = 0
    """0 means 1."""


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginSets(Section, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()
    placement_generate: PluginSet = PluginSet()
    placement_score: PluginSet = PluginSet()
    pod_group_post_filter: PluginSet = PluginSet()


class PluginConfig(Section, frozen=True):
    name: str = ""
    args: dict[Any, Any] = {}


class ProfileSchema(Section, frozen=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Percentage = 0
    plugins: PluginSets = PluginSets()
    plugin_config: tuple[PluginConfig, ...] = ()


class LeaderElection(Section, frozen=True):
    leader_elect: bool = True
    lease_duration: str = ""
    renew_deadline: str = ""
    retry_period: str = ""
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnection(Section, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: Annotated[float, Meta(ge=-_INT32_MAX, le=_INT32_MAX)] = 0
    burst: Count = 0


class ConfigurationSchema(Section, frozen=True):
    api_version: str = API_VERSION
    kind: Literal["KubeSchedulerConfiguration"] = "KubeSchedulerConfiguration"
    profiles: tuple[ProfileSchema, ...] = ()
    extenders: tuple[Any, ...] = ()
    pod_initial_backoff_seconds: Seconds = 1.0
    pod_max_backoff_seconds: Seconds = 10.0
    pod_max_in_unschedulable_pods_seconds: Seconds = 60.0
    share_half_life_seconds: Seconds = 3600.0
    bind_timeout_seconds: Seconds = 600.0
    disable_preemption: bool = False
    device_resources: tuple[str, ...] = ()
    client_connection: ClientConnection = ClientConnection()
    # The rest are checked, and change nothing.
    percentage_of_nodes_to_score: Percentage = 0
    parallelism: Annotated[int, Meta(ge=1, le=_INT32_MAX)] = 16
    leader_election: LeaderElection = LeaderElection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False


_PACKING_WEIGHTS = {"cpu": 1, "memory": 1, "nvidia.com/gpu": 3, "amd.com/gpu": 3}
_PACKING = {
    "type": "MostAllocated",
    "resources": [{"name": name, "weight": weight} for name, weight in _PACKING_WEIGHTS.items()],
}
_CLASSIC_SCORES = PluginSet(enabled=tuple(PluginEntry(plugin.name) for plugin in CLASSIC), disabled=(PluginEntry("*"),))
_PACKING_ARGS = (PluginConfig("NodeResourcesFit", {"scoringStrategy": _PACKING}),)
_BATCH = PluginSet(
    enabled=(PluginEntry("GpuFragmentation", 2), PluginEntry("ImagePull"), PluginEntry("Reservations")),
    disabled=(PluginEntry("ImageLocality"), PluginEntry("NodeResourcesBalancedAllocation")),
)

BUILT_IN_PROFILES = (
    ProfileSchema(DEFAULT_SCHEDULER),
    ProfileSchema("asched-pack", plugin_config=_PACKING_ARGS),
    ProfileSchema("asched-batch", plugins=PluginSets(multi_point=_BATCH), plugin_config=_PACKING_ARGS),
    ProfileSchema("asched-classic", plugins=PluginSets(score=_CLASSIC_SCORES)),
)
