"""Gangs: pods that start together or not at all. Four projects spell them, and three of those have a group object."""

from asched.objects.base import Object, Value

GANG_ANNOTATION = "asched.io/gang"


class Topology(Value, frozen=True):
    """The members are to share one value of this node label."""

    key: str
    required: bool


class Member(Value, frozen=True):
    """What a pod says of its gang."""

    gang: str
    """The gang's key, `namespace/name`."""
    group_kind: str = ""
    """The record of the gang's group. With none, the pod itself gives the `minimum`."""
    minimum: int = 0
    topology: Topology | None = None
    index: int | None = None
    """Its completion index."""
    unsupported: str = ""


class Rank(Value, frozen=True):
    """What a member's Binding says of its gang."""

    rank: int
    size: int
    leader: str
    """The node of rank 0, or "" if that rank is vacant."""


class PodGroup(Object, frozen=True):
    minimum: int
    topology: Topology | None = None
    unsupported: str = ""
    least_resources: tuple[tuple[str, int], ...] = ()
    """The gang starts only if the cluster has so much free in all."""
    is_evicted_whole: bool = False
    """Even the members above the minimum go only with all the others."""
    has_task_minimums: bool = False
    """They are sure to be met only if no member is left out."""
    priority: int | None = None
    priority_class: str = ""
    preemption_policy: str = ""
    queue: str = ""
    """These four are honoured where the pods say the same."""


class CoschedulingGroup(PodGroup, frozen=True):
    pass


class KubernetesGroup(PodGroup, frozen=True):
    pass


class VolcanoGroup(PodGroup, frozen=True):
    pass
