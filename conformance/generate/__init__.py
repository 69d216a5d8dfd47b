"""Seeded scenarios: the same seed, family and number always give the same one."""

from conformance.generate.builder import scenario
from conformance.generate.families import FAMILIES

__all__ = ["FAMILIES", "scenario"]
