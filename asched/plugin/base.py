"""The class that users subclass."""

from typing import ClassVar

from numpy.typing import ArrayLike

from asched.framework.plugin import Args
from asched.plugin.reads import Reads
from asched.plugin.views import Node, Nodes, Pod


class Plugin:
    """Define a filter, a score or both, each either per node or over arrays.

    Answers are cached and shared between pods. So one must follow from the args, the pod and that one node alone.
    """

    name: ClassVar[str]
    """The class's own, unless it sets one."""
    args: Args
    """Annotate it with your subclass of `Args`, and the plugin's `pluginConfig` is read into that."""
    reads: Reads = Reads()
    reason: str = ""
    """What is said of the nodes that the filter refuses, such as "node(s) were too hot"."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = vars(cls).get("name", cls.__name__)

    def __init__(self, args: Args) -> None:
        self.args = args

    def filter(self, pod: Pod, node: Node) -> bool:
        """Whether the node may take the pod."""
        raise NotImplementedError

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> ArrayLike:
        """The same for each of the nodes."""
        raise NotImplementedError

    def score(self, pod: Pod, node: Node) -> float:
        """From 0 to 100, the best. It is rounded down."""
        raise NotImplementedError

    def score_nodes(self, pod: Pod, nodes: Nodes) -> ArrayLike:
        """The same for each of the nodes."""
        raise NotImplementedError
