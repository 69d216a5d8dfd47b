"""The examples as real processes."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.manifests import pod
from tests.support.processes import process_group
from tests.support.services import PATIENCE_S

EXAMPLES = Path(__file__).parents[2] / "examples"


def environment(deployment, **more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
    return inherited | {"ASCHED_NATS": deployment.server.url, "ASCHED_PREFIX": deployment.prefix} | more


def run(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


@contextmanager
def example_agent(deployment, log, name, *options, **variables):
    """Once it has caught up. It ends with its jobs."""
    command = [sys.executable, EXAMPLES / "agent.py", name, *options]
    with process_group(command, environment(deployment, **variables), log):
        deployment.wait(f"{name} to catch up", lambda: "Caught up" in log.read_text())
        yield


def with_payload(name, payload, *, metadata=None, **more):
    return pod(name, metadata={"annotations": {"asched.io/payload": payload}} | (metadata or {}), **more)
