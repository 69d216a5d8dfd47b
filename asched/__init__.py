"""Kubernetes-grade pod scheduling: `Scheduler` decides in memory, and `Client` talks to running services."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asched.bus.client import Client
    from asched.scheduler import Scheduler

__all__ = ["Client", "Scheduler"]

# Imported on first use: numpy and nats-py are slow to load, and most programs need only one of them.
_HOMES = {"Client": "asched.bus.client", "Scheduler": "asched.scheduler"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'asched' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
