"""GangTopology: a gang's members go to nodes with one value of a label. Every profile has it, and none can name it."""

from asched.framework.plugin import Args, FrameworkPlugin
from asched.framework.rules import Check
from asched.objects.selectors import Requirement
from asched.plugins.node_affinity import IsSelected


class GangTopology(FrameworkPlugin):
    name = "GangTopology"
    is_local = True

    def check(self, requirement: Requirement) -> Check:
        return IsSelected((requirement,), (), f"node(s) didn't have the gang's value of {requirement.key}")


GANG_TOPOLOGY = GangTopology(Args())
