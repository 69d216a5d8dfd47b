"""The pods that cannot be moved: those of DaemonSets, and static pods."""

from asched.objects.pod import Pod

DAEMON_SET = "DaemonSet"
STATIC = "Node"
"""The kinds of their owners."""


def belongs_to_its_node(pod: Pod) -> bool:
    return pod.shape.owner is not None and pod.shape.owner[0] in (DAEMON_SET, STATIC)


def is_kept_running(pod: Pod) -> bool:
    """A replica of a service, which ends only when somebody changes the service."""
    return pod.shape.owner is not None and pod.shape.owner[0] in ("ReplicaSet", "ReplicationController", "StatefulSet")
