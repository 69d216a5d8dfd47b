"""What `asched agent` can be told."""

import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asched.bus.jetstream.access import Access
from asched.bus.names import Names


@dataclass(frozen=True)
class AgentSettings:
    access: Access
    names: Names
    name: str
    node: dict[str, Any]
    """The manifest that it reports, less the images."""
    gpus: list[str]
    runtime: str
    address: str | None
    run_as: pwd.struct_passwd | None
    hidden: list[Path]
    """What its tasks must not see."""
    isolates: bool
    """Whether its processes can be kept from that, as containers always are."""
    output_bytes: int
    """Of one task."""
    all_output_bytes: int
    """Of the tasks that have ended."""
    keep_output_s: float
