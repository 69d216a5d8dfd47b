"""The pods that cannot be moved: those of DaemonSets, and static pods."""

from asched.objects.pod import Pod

DAEMON_SET = "DaemonSet"
STATIC = "Node"
"""The kinds of their owners."""


def belongs_to_its_node(pod: Pod) -> bool:
    return pod.shape.owner is not None and pod.shape.owner[0] in (DAEMON_SET, STATIC)
