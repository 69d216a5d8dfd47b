"""Real nats-server processes for tests, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from conformance.processes import free_port

START_S = 30


@cache
def program():
    found = shutil.which("nats-server", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")
    if not found:
        raise RuntimeError("these tests need nats-server on PATH")
    return found


@cache
def version():
    """The server's version, such as (2, 9, 10)."""
    text = subprocess.run([program(), "--version"], capture_output=True, text=True, check=True).stdout
    return tuple(int(part) for part in text.split()[-1].lstrip("v").partition("-")[0].split("."))


def free_ports(count):
    return [free_port() for _ in range(count)]


def certificate(directory, name, address="127.0.0.1"):
    cert, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name}".split()
    command += ["-addext", f"subjectAltName=IP:{address}", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


class Server:
    """One server, which keeps its port and its data across restarts. As a context manager it starts and cleans up.

    `config` is added to its configuration file, and `storage` is its `max_file_store`.
    """

    def __init__(self, config="", *, jetstream=True, storage="1TB", port=None):
        self.config = config
        self.port = port or free_ports(1)[0]
        self.url = f"nats://127.0.0.1:{self.port}"
        self.version = version()
        self.directory = Path(tempfile.mkdtemp(prefix="nats-"))
        self.store = self.directory / "store"
        self._jetstream = f"jetstream {{ store_dir: {json.dumps(str(self.store))}, max_file_store: {storage} }}"
        if not jetstream:
            self._jetstream = ""
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        """What the server has printed since it last started."""
        return (self.directory / "log").read_text(errors="replace")

    def start(self):
        """Returns once the server accepts clients."""
        assert self._process is None, "the server is running"
        path = self.directory / "nats.conf"
        path.write_text(f"listen: 127.0.0.1:{self.port}\n{self._jetstream}\n{self.config}\n")
        with (self.directory / "log").open("w") as log:
            self._process = subprocess.Popen([program(), "-c", path], stdout=log, stderr=log)
        deadline = time.monotonic() + START_S
        while "Server is ready" not in self.log:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"nats-server did not start:\n{self.log}")
            time.sleep(0.005)

    def stop(self):
        """A clean shutdown."""
        self._end(signal.SIGINT)

    def kill(self):
        self._end(signal.SIGKILL)

    def restart(self):
        """`kill -9`, then a start on the same port and data."""
        self.kill()
        self.start()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _end(self, how):
        if self._process:
            self._process.send_signal(how)
            self.thaw()
            self._process.wait(START_S)
            self._process = None


class Cluster:
    """Three servers, as a context manager. JetStream is unavailable until they have elected a leader."""

    def __init__(self, config=""):
        ports = free_ports(6)
        routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports[3:])
        self.servers = [
            Server(
                f"server_name: n{index}\n"
                f"cluster {{ name: test, listen: 127.0.0.1:{ports[3 + index]}, routes: [{routes}] }}\n{config}",
                port=ports[index],
            )
            for index in range(3)
        ]
        self.url = ",".join(server.url for server in self.servers)
        self.version = version()

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def named(self, name):
        """The server that JetStream calls `name`, for example as a stream's leader."""
        return self.servers[int(name.removeprefix("n"))]
