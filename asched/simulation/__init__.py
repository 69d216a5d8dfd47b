"""The services' own state machines in one process, with no broker and a virtual clock, and what to ask of them."""

from asched.simulation.arrival_order import arrivals
from asched.simulation.headroom import Capacity, capacity
from asched.simulation.measures import Figures
from asched.simulation.reporting import Reporter
from asched.simulation.simulator import Simulator

__all__ = ["Capacity", "Figures", "Reporter", "Simulator", "arrivals", "capacity"]
