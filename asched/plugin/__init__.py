"""Filters and scores of your own. docs/plugins.md is the manual.

Only these names are stable. They are a thin layer over `asched.framework`, which is free to change.
"""

from asched.framework.plugin import Args
from asched.plugin.base import Plugin
from asched.plugin.reads import Reads, UndeclaredError
from asched.plugin.views import Node, Nodes, Pod, quantity

__all__ = ["Args", "Node", "Nodes", "Plugin", "Pod", "Reads", "UndeclaredError", "quantity"]
