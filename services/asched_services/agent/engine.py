"""Docker or Podman, through its command line."""

import csv
import io
import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any

import anyio
import msgspec
from msgspec import Struct

from asched.objects.quantity import CPU, MEMORY
from asched.workloads.managed.command import Command, Mount

ENGINES = ("docker", "podman")
_PROBE_S = 20
_PULLS = {"Always": "always", "Never": "never"}
_INSPECTED_AT_ONCE = 200


class EngineError(OSError):
    """The engine refused, in these words."""


class State(Struct, rename="pascal"):
    running: bool = False
    error: str = ""


class _Image(Struct, rename="pascal"):
    size: int
    repo_tags: list[str] | None = None
    repo_digests: list[str] | None = None


class Engine:
    def __init__(self, name: str) -> None:
        self.name = name
        self._program = shutil.which(name) or name
        self.environment = {key: value for key, value in os.environ.items() if not key.startswith("ASCHED_")}
        """That of its client. A container gets none of it."""

    async def answers(self) -> bool:
        with anyio.move_on_after(_PROBE_S):
            try:
                await self._call("version")
            except OSError:
                return False
            return True
        return False

    async def images(self) -> list[dict[str, Any]]:
        """As a Node's `status.images`."""
        ids = sorted(set((await self._call("image", "ls", "--quiet", "--no-trunc")).split()))
        found: list[_Image] = []
        for start in range(0, len(ids), _INSPECTED_AT_ONCE):
            described = await self._call("image", "inspect", *ids[start : start + _INSPECTED_AT_ONCE])
            found += msgspec.json.decode(described, type=list[_Image])
        return [
            {"repoTags": each.repo_tags or [], "repoDigests": each.repo_digests or [], "size": each.size}
            for each in sorted(found, key=lambda each: -each.size)
            if each.repo_tags or each.repo_digests
        ]

    async def create(self, name: str, command: Command, gpus: Sequence[str], user: pwd.struct_passwd | None) -> None:
        """Pulls the image if need be. The container shares the machine's network, so a gang's ranks can meet."""
        options = ["--name", name, "--network", "host", "--log-driver", "none"]
        options += ["--pull", _PULLS.get(command.image_pull_policy, "missing")]
        options += [f"--entrypoint={command.command[0]}"] if command.command else []
        options += [f"--workdir={command.working_dir}"] if command.working_dir else []
        options += [f"--cpus={command.limits[CPU] / 1000}"] if CPU in command.limits else []
        options += [f"--memory={command.limits[MEMORY]}"] if MEMORY in command.limits else []
        options += [f"--user={user.pw_uid}:{user.pw_gid}", "--security-opt=no-new-privileges"] if user else []
        options += [f"--mount={_mount(each)}" for each in command.mounts]
        if self.name == "podman":
            options += [f"--device=nvidia.com/gpu={gpu}" for gpu in gpus]
        elif gpus:
            options.append(f'--gpus="device={",".join(gpus)}"')
        # Anyone on the machine can see a command line. A file of variables cannot hold a line break, though.
        pairs = [f"{key}={value}" for key, value in command.env.items()]
        options += [f"--env={pair}" for pair in pairs if _has_line_break(pair)]
        await self.remove(name)  # An agent may have died between making it and starting it.
        with tempfile.NamedTemporaryFile(buffering=0) as variables:
            variables.write("".join(f"{pair}\n" for pair in pairs if not _has_line_break(pair)).encode())
            arguments = [*command.command[1:], *command.args]
            await self._call("create", *options, f"--env-file={variables.name}", "--", command.image, *arguments)

    def attach(self, name: str) -> list[str]:
        """The command that starts the container, passes on its output, and ends with its exit status."""
        return [self._program, "start", "--attach", name]

    async def state(self, name: str) -> State:
        try:
            return msgspec.json.decode(await self._call("inspect", "--format={{json .State}}", name), type=State)
        except EngineError:
            return State()

    async def signal(self, name: str, signal: str) -> bool:
        """Whether it was running."""
        try:
            await self._call("kill", f"--signal={signal}", name)
        except EngineError:
            return False
        return True

    async def remove(self, name: str) -> None:
        """With its empty folders. Raises EngineError only if it may still be there."""
        try:
            await self._call("rm", "--force", "--volumes", name)
        except EngineError as error:
            if "no such container" not in str(error).lower():
                raise

    async def _call(self, *arguments: str) -> str:
        command = [self._program, *arguments]
        done = await anyio.run_process(command, stdin=subprocess.DEVNULL, env=self.environment, check=False)
        if done.returncode:
            said = [line for line in done.stderr.decode(errors="replace").splitlines() if line and "--help" not in line]
            raise EngineError(f"{self.name} {arguments[0]}: {said[-1] if said else 'it failed'}")
        return done.stdout.decode(errors="replace")


async def find_engine(choice: str) -> Engine | None:
    """Raises EngineError if the one that is named does not answer."""
    for name in ENGINES:
        if choice in (name, "auto") and await (engine := Engine(name)).answers():
            return engine
    if choice in ENGINES:
        raise EngineError(f"{choice} does not answer; try `{choice} version`")
    return None


def _has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _mount(mount: Mount) -> str:
    """The engines read this option as a line of CSV."""
    fields = ["type=bind", f"source={mount.source}"] if mount.source else ["type=volume"]
    fields += [f"target={mount.target}", *["readonly"] * (mount.read_only and bool(mount.source))]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
    return line.getvalue()
