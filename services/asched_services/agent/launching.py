"""From a binding to the order that starts its task."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from asched.bus.client import Binding, Client, PodView
from asched.bus.messages import read_devices
from asched.bus.workloads import Assignment
from asched.objects.parse.gangs import read_rank
from asched.workloads.managed.command import Command, Mount
from asched_services.agent import machine
from asched_services.agent.engine import Engine
from asched_services.agent.orders import Order
from asched_services.agent.settings import AgentSettings

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
"""All that a process gets of the agent's environment, where any other variable might hold a login."""


class NoCommandError(ValueError):
    """No node could run the pod."""


class Launcher:
    def __init__(self, client: Client, settings: AgentSettings, engine: Engine | None) -> None:
        self._client = client
        self._settings = settings
        self._engine = engine

    async def prepare(self, pod: Binding | PodView, folder: Path) -> Order:
        """Raises NoCommandError, or an OSError if this node cannot start it."""
        command = await self._command(pod)
        gpus = self._gpus(pod)
        about: dict[str, Any] = {"grace": command.grace_seconds}
        if self._engine and command.image:
            # The container sees only its own devices, numbered from 0.
            devices = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(gpus))))}
            devices |= {} if gpus else {"NVIDIA_VISIBLE_DEVICES": "void"}
            about["container"] = name = f"asched-{folder.name}"
            command = replace(command, env=command.env | devices, mounts=[*command.mounts, *self._covers(command)])
            await self._engine.create(name, command, gpus, self._settings.run_as)
            arguments = self._engine.attach(name)
            options: dict[str, Any] = {"env": self._engine.environment}
        else:
            arguments = [*command.command, *command.args]
            options = self._process_options(command, gpus)
        return Order(folder.name, about, arguments, options, self._settings.output_bytes)

    async def _command(self, pod: Binding | PodView) -> Command:
        gang = read_rank(pod.metadata.annotations)
        address = await self._address() if gang else ""
        assignment = Assignment()
        if gang or not pod.payload:
            port = machine.free_port() if gang and gang.rank == 0 else 0
            assignment = await self._client.workloads.assignment(pod, address, port)
        command = _of_payload(pod.payload) if pod.payload else assignment.command
        if command is None:
            raise NoCommandError("the pod has no command: it has no payload, and is no task of a managed workload")
        if not (command.command or command.args or command.image):
            raise NoCommandError("the container has neither a command nor an image")
        env = {"POD_NAME": pod.metadata.name, "POD_NAMESPACE": pod.metadata.namespace, "NODE_NAME": pod.node}
        env |= command.env | {"BINDING_SEQUENCE": str(pod.sequence)}
        if gang:
            master = assignment.master_address
            if machine.is_loopback(master) and not machine.is_loopback(address):  # Rank 0 is where NATS is.
                master = machine.server_host(self._settings.access)
            env |= {"RANK": str(gang.rank), "WORLD_SIZE": str(gang.size)}
            env |= {"MASTER_ADDR": master, "MASTER_PORT": str(assignment.master_port)}
        return replace(command, env=env)

    async def _address(self) -> str:
        host = machine.server_host(self._settings.access)
        return self._settings.address or await anyio.to_thread.run_sync(machine.address_towards, host)

    def _gpus(self, pod: Binding | PodView) -> list[str]:
        devices = read_devices(pod.metadata.annotations)
        offered = {str(index): gpu for index, gpu in enumerate(self._settings.gpus)}
        if absent := set(devices.get(machine.GPU, ())) - offered.keys():
            raise OSError(f"this node has no GPU {min(absent)}")
        return [offered[index] for index in devices.get(machine.GPU, ())]

    def _covers(self, command: Command) -> Iterator[Mount]:
        """Empty volumes over the hidden paths that a container's mounts would show."""
        for mount in filter(lambda each: each.source, command.mounts):
            source = Path(os.path.realpath(mount.source))
            for path in filter(Path.exists, self._settings.hidden):
                if source.is_relative_to(path):
                    raise OSError(f"{mount.source} is hidden from tasks")
                if path.is_relative_to(source):
                    yield Mount(str(mount.target / path.relative_to(source)), "" if path.is_dir() else os.devnull)

    def _process_options(self, command: Command, gpus: list[str]) -> dict[str, Any]:
        if command.image and not command.command:
            raise OSError(f"this node has no container engine to run the entry point of {command.image}")
        if mount := next((each for each in command.mounts if each.source != each.target), None):
            raise OSError(f"only a container can have a volume mounted at {mount.target}")
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        options: dict[str, Any] = {"cwd": command.working_dir or None}
        if user := self._settings.run_as:
            env |= {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
            groups = os.getgrouplist(user.pw_name, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}
        # CUDA otherwise numbers devices by speed, and nvidia-smi by their place on the bus.
        devices = {"CUDA_VISIBLE_DEVICES": ",".join(gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        return options | {"env": env | command.env | devices}


def _of_payload(payload: str) -> Command:
    try:
        words = shlex.split(payload)
    except ValueError as error:
        raise NoCommandError(f"the payload is no command line: {error}") from None
    if "\0" in payload:
        raise NoCommandError("the payload is no command line: it has a null character")
    return Command(words)
