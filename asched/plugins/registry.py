"""The plugins that a configuration can name."""

from asched.framework.plugin import FrameworkPlugin
from asched.plugins.balanced_allocation import NodeResourcesBalancedAllocation
from asched.plugins.builtin import (
    NAMES_ONLY,
    DefaultBinder,
    DefaultPreemption,
    DynamicResources,
    PrioritySort,
    Reservations,
    SchedulingGates,
)
from asched.plugins.classic.balanced_resource import BalancedResourceAllocation
from asched.plugins.classic.dumb_spreading import DumbSpreadingPriority
from asched.plugins.classic.image_locality import ImageLocalityPriority
from asched.plugins.classic.least_requested import LeastRequestedPriority
from asched.plugins.classic.node_label import NodeLabelPriority
from asched.plugins.classic.selector_spread import SelectorSpreadPriority
from asched.plugins.classic.service_anti_affinity import ServiceAntiAffinityPriority
from asched.plugins.gpu_fragmentation import GpuFragmentation
from asched.plugins.image_locality import ImageLocality
from asched.plugins.image_pull import ImagePull
from asched.plugins.inter_pod_affinity import InterPodAffinity
from asched.plugins.node_affinity import NodeAffinity
from asched.plugins.node_declared_features import NodeDeclaredFeatures
from asched.plugins.node_name import NodeName
from asched.plugins.node_ports import NodePorts
from asched.plugins.node_resources_fit import NodeResourcesFit
from asched.plugins.node_unschedulable import NodeUnschedulable
from asched.plugins.node_volume_limits import NodeVolumeLimits
from asched.plugins.pod_topology_spread import PodTopologySpread
from asched.plugins.taint_toleration import TaintToleration
from asched.plugins.volume_binding import VolumeBinding
from asched.plugins.volume_restrictions import VolumeRestrictions
from asched.plugins.volume_zone import VolumeZone

DEFAULTS: dict[type[FrameworkPlugin], int] = {
    SchedulingGates: 0,
    PrioritySort: 0,
    NodeUnschedulable: 0,
    NodeName: 0,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 0,
    NodeResourcesFit: 1,
    VolumeRestrictions: 0,
    NodeVolumeLimits: 0,
    VolumeBinding: 0,
    VolumeZone: 0,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 0,
    DefaultPreemption: 0,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    DefaultBinder: 0,
    NodeDeclaredFeatures: 0,
}
"""kube-scheduler v1.34's, in its order and with its weights, and the one that v1.36 adds."""

CLASSIC: tuple[type[FrameworkPlugin], ...] = (
    ImageLocalityPriority,
    LeastRequestedPriority,
    BalancedResourceAllocation,
    SelectorSpreadPriority,
    DumbSpreadingPriority,
)
"""What `asched-classic` scores by."""

_OPTIONAL: tuple[type[FrameworkPlugin], ...] = (
    *CLASSIC,
    ServiceAntiAffinityPriority,
    NodeLabelPriority,
    GpuFragmentation,
    ImagePull,
    Reservations,
)

PLUGINS = {plugin.name: plugin for plugins in (DEFAULTS, _OPTIONAL, NAMES_ONLY) for plugin in plugins}
