"""What this machine has to offer, and where others can reach it."""

import os
import platform
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from asched.bus.jetstream.access import Access, endpoints

GPU = "nvidia.com/gpu"
_CGROUPS = Path("/sys/fs/cgroup")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def default_name() -> str:
    """The host's, made into a valid name of a node."""
    return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-") or "localhost"


def labels() -> dict[str, str]:
    machine = platform.machine().lower()
    return {"kubernetes.io/os": platform.system().lower(), "kubernetes.io/arch": _ARCHITECTURES.get(machine, machine)}


def cpu() -> str:
    """The cores that this process may use, or its control group's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [1000 * int(quota) // int(period) for quota, period in _limits("cpu.max")]
    return f"{min([1000 * cores, *quotas])}m"


def memory() -> str:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return f"{min([installed, *(int(limit) for [limit] in _limits('memory.max'))]) >> 20}Mi"


def gpus(count: int | None) -> list[str]:
    """What CUDA calls each device that this node offers. It keeps to the agent's own CUDA_VISIBLE_DEVICES."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        allowed = [each for each in visible.replace(" ", "").split(",") if each and each != "-1"]
        if count is not None and count > len(allowed):
            raise ValueError(f"--gpus is {count}, but CUDA_VISIBLE_DEVICES names {len(allowed)}")
        return allowed[:count]
    return [str(index) for index in range(_installed_gpus() if count is None else count)]


def server_host(access: Access) -> str:
    return endpoints(access)[0].tls_name


def address_towards(host: str) -> str:
    """This machine's address on its way to `host`. Connecting a UDP socket sends nothing."""
    family, kind, _, _, target = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _installed_gpus() -> int:
    try:
        listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(line.startswith("GPU ") for line in listed.splitlines())


def _limits(name: str) -> Iterator[list[str]]:
    """The words of that file, in each control group from this process's up that sets a limit."""
    with suppress(OSError):
        own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
        group = Path(own[1] if own else "")
        for each in (group, *group.parents):
            with suppress(FileNotFoundError):
                if (words := (_CGROUPS / each / name).read_text().split())[0] != "max":
                    yield words
