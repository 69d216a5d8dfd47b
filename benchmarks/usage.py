"""What a process uses, and what the machine has, from Linux's /proc."""

import os
import platform
import re
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    """The most resident memory so far, in millions of bytes."""
    return _bytes(Path(f"/proc/{pid}/status"), "VmHWM") / 1e6


def resident_mb(pid: int) -> float:
    return _bytes(Path(f"/proc/{pid}/status"), "VmRSS") / 1e6


def hardware() -> str:
    models = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory_gib = _bytes(Path("/proc/meminfo"), "MemTotal") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {models[0]}, {memory_gib:.0f} GiB, Linux, Python {platform.python_version()}"


def _bytes(file: Path, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", file.read_text())[0])
