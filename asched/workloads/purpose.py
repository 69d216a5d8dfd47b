"""Why an input is expanded, and what can become of a manifest in it."""

from enum import Enum, auto


class Purpose(Enum):
    SIMULATE = auto()
    APPLY = auto()
    """A CronJob is left out, since its pods would really run."""
    DELETE = auto()
    """It finds all that applying the input may have made, so nothing is refused or scaled away."""


class Outcome(Enum):
    NOTED = auto()
    """It has the pods that Kubernetes would give it, though that may surprise its author."""
    LEFT_OUT = auto()
    """Kubernetes would give it pods, and asched cannot tell which."""
    REFUSED = auto()
    """The API server would not create it, or its pods."""
