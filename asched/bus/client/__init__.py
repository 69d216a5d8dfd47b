"""`Client`, what its calls return, and what they raise."""

from asched.bus.client.client import Client
from asched.bus.client.results import Eviction, Outcome, Receipt, Rejection
from asched.bus.client.watching import Change
from asched.bus.errors import ExpiredError, NotFoundError
from asched.bus.jetstream.errors import BusError, FullError, RefusedError, UnavailableError
from asched.bus.messages import Binding, Event
from asched.bus.queries import Fate, List, NodeView, PodView
from asched.bus.sharing import GangView, QueueView
from asched.bus.summary import Summary
from asched.bus.workloads import OutputQuery
from asched.workloads.managed.status import TaskView, WorkloadView

__all__ = [
    "Binding",
    "BusError",
    "Change",
    "Client",
    "Event",
    "Eviction",
    "ExpiredError",
    "Fate",
    "FullError",
    "GangView",
    "List",
    "NodeView",
    "NotFoundError",
    "Outcome",
    "OutputQuery",
    "PodView",
    "QueueView",
    "Receipt",
    "RefusedError",
    "Rejection",
    "Summary",
    "TaskView",
    "UnavailableError",
    "WorkloadView",
]
