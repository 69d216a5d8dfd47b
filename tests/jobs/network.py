"""Machines on a network that exists only for a test."""

import ctypes
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

HUB = "10.77.0.1"
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None)


def _ip(commands, under=()):
    subprocess.run([*under, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    def __init__(self, stack):
        self._stack = stack
        self.addresses = {}

    def machine(self, name):
        """What to put before a command to run it there."""
        self.addresses[name] = address = f"10.77.0.{len(self.addresses) + 2}"
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]  # It ends with this process, as its input does.
        holder = self._stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        holder.stdout.readline()
        under = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        _ip([f"link add to-{name} type veth peer name eth0 netns {holder.pid}", f"link set to-{name} master hub up"])
        _ip(["link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up"], under)
        return under


@contextmanager
def private_network():
    """Moves this thread, and so all that it starts, into a network namespace where it has the address HUB."""
    with open("/proc/thread-self/ns/net") as home, ExitStack() as stack:  # noqa: PTH123
        if os.geteuid() or not shutil.which("ip") or _LIBC.unshare(_CLONE_NEWNET):
            pytest.skip("needs root, iproute2 and network namespaces")
        stack.callback(_LIBC.setns, home.fileno(), _CLONE_NEWNET)
        _ip(["link set lo up", "link add hub address 02:77:00:00:00:01 type bridge"])
        _ip([f"address add {HUB}/24 dev hub", "link set hub up"])
        yield Network(stack)
