"""The services' own state machines in one process, with no broker and a virtual clock."""

from asched.simulation.simulator import Simulator

__all__ = ["Simulator"]
