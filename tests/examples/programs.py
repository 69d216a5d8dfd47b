"""The examples as real processes, and jobs for the agent that leave a trace."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.manifests import pod
from tests.support.services import PATIENCE_S

EXAMPLES = Path(__file__).parents[2] / "examples"


def environment(deployment, **more):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
    return inherited | {"ASCHED_NATS": deployment.server.url, "ASCHED_PREFIX": deployment.prefix} | more


def run(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


class Fleet:
    """As a context manager it ends its agents and their jobs, and prints the agents' logs."""

    def __init__(self, deployment, directory):
        self.deployment, self.directory = deployment, directory
        self.agents = {}
        (directory / "starts").touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self.agents:
            self.kill(name)
            print(f"--- {name}\n{self.log(name)[-4000:]}")
        for _, _, group in self._starts():
            if self._is_ours(group):
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)

    def start(self, name, *options, **variables):
        command = [sys.executable, EXAMPLES / "agent.py", name, "--data", self.directory / "data", *options]
        with (self.directory / f"{name}.log").open("w") as log:
            env = environment(self.deployment, **variables)
            self.agents[name] = subprocess.Popen(command, stdout=log, stderr=log, env=env)

    def wait_until_caught_up(self, *names):
        for name in names:
            self.wait(f"{name} to catch up", lambda name=name: "Caught up" in self.log(name))

    def kill(self, name):
        self.agents[name].kill()
        self.agents[name].wait()

    def log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def wait(self, what, condition):
        def checked():
            for name, agent in self.agents.items():
                assert agent.poll() in (None, -signal.SIGKILL), self.log(name)
            return condition()

        return self.deployment.wait(what, checked)

    def job(self, name, *, status=0, held=False, before=":", metadata=None, **more):
        """It notes its start and exits with `status`: if `held`, only after `let_go`, or after two minutes."""
        script = f'{before}; echo "$POD_NAME $BINDING_SEQUENCE $PPID" >>"$0/starts"; '
        if held:
            script += 'for _ in $(seq 1200); do [ -e "$0/$POD_NAME.go" ] && break; sleep 0.1; done; '
        command = ["sh", "-c", f"{script}exit {status}", str(self.directory)]
        return with_payload(name, shlex.join(command), metadata=metadata, **more)

    def let_go(self, *names):
        for name in names:
            (self.directory / f"{name}.go").touch()

    def starts(self):
        """The pod and binding of each."""
        return [(name, sequence) for name, sequence, _ in self._starts()]

    def wait_for_start(self, *names):
        self.wait(f"{names} to start", lambda: set(names) <= dict(self.starts()).keys())

    def is_alive(self, name):
        """Whether the process that the agent made for the job is there, and no zombie."""
        [group] = [group for started, _, group in self._starts() if started == name]
        return self._is_ours(group)

    def _is_ours(self, pid):
        """Another process may have its number by now."""
        with suppress(OSError):
            return bytes(self.directory) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return False

    def _starts(self):
        lines = (self.directory / "starts").read_text().split("\n")[:-1]
        return [(name, int(sequence), int(group)) for name, sequence, group in map(str.split, lines)]


def with_payload(name, payload, *, metadata=None, **more):
    return pod(name, metadata={"annotations": {"asched.io/payload": payload}} | (metadata or {}), **more)


def cancelled(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}
