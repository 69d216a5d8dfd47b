"""`asched up` and `asched demo` as real processes, each in a process group of its own."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from conformance.processes import free_port, wait_for
from tests.support.commands import asched, saved
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.server


@contextmanager
def running(folder, *arguments, under=(), **variables):
    """Its output goes to `log` in the folder."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
    environment = inherited | {"XDG_DATA_HOME": str(folder), "ASCHED_STORAGE_MB": "64"} | variables
    command = [*under, sys.executable, "-m", "asched_services", *map(str, arguments)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((folder / "log").read_text())


def until(what, condition):
    return wait_for(what, condition, PATIENCE_S, every_s=0.05)


def logged(folder, text):
    until(repr(text), lambda: text in (folder / "log").read_text())


def children(process):
    """By pid, the command line of each other live process in its group."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(entry.name)) == process.pid != int(entry.name):
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
    return {pid: command for pid, command in found.items() if command}


def child(process, text):
    [pid] = until(text, lambda: [pid for pid, command in children(process).items() if text in command])
    return pid


def test_up_restarts_killed_children_and_leaves_none_behind_after_sigterm(tmp_path):
    port = free_port()
    live = ["--nats", f"127.0.0.1:{port}", "--timeout", PATIENCE_S]
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        running(tmp_path, "up", "--port", port, "--dashboard-port", taken.getsockname()[1], under=["nohup"]) as up,
    ):
        logged(tmp_path, "Warning: no dashboard: cannot listen")
        up.send_signal(signal.SIGHUP)
        asched("apply", "-f", saved(tmp_path / "node.yaml", node("a")), *live)

        for name in ("run worker", "nats-server"):
            os.kill(child(up, name), signal.SIGKILL)
        logged(tmp_path, "worker ended with status -9; starting it again")
        assert "1 bound." in asched("apply", "-f", saved(tmp_path / "pod.yaml", pod("web")), "--wait", *live).stdout

        # The frozen child holds the shutdown open for a second signal, though only for a few seconds.
        frozen = child(up, "run intake")
        os.kill(frozen, signal.SIGSTOP)
        up.terminate()
        until("the other services to stop", lambda: len(children(up)) <= 2)
        up.terminate()
        with suppress(ProcessLookupError):
            os.kill(frozen, signal.SIGCONT)
        assert up.wait(PATIENCE_S) == 0
        assert children(up) == {}


def test_up_refuses_the_data_of_another_and_leaves_no_child_when_killed_outright(tmp_path):
    port = free_port()
    live = ["--nats", f"127.0.0.1:{port}", "--timeout", PATIENCE_S]
    with running(tmp_path, "up", "--port", port, "--no-dashboard") as up:
        logged(tmp_path, "Ctrl-C stops everything")
        result = asched("up", "--port", 0, "--no-dashboard", "--data", tmp_path / "asched", status=1)
        assert f"another `asched up` keeps its data in {tmp_path / 'asched'}" in result.stderr
        asched("apply", "-f", saved(tmp_path / "in.yaml", node("a"), pod("web")), "--wait", *live)
        up.kill()
        until("its children to end", lambda: not children(up))


def test_up_names_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in asched("up", "--port", port, "--data", tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["up --no-dashboard", "run worker", "get pods"])
def test_a_malformed_url_is_wrong_usage(command):
    result = asched(*command.split(), "--nats", "http://127.0.0.1:0", status=2)
    assert "--nats: the NATS URL is invalid" in result.stderr


def test_the_demo_ignores_the_variables_of_a_real_cluster_and_leaves_nothing_behind(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with running(tmp_path, "demo", TMPDIR=str(scratch), ASCHED_PREFIX="other", ASCHED_TLS_CA="absent.pem") as demo:
        assert demo.wait(1.5 * PATIENCE_S) == 0
        assert children(demo) == {}
    told = (tmp_path / "log").read_text()
    for line in ("default/search is on east-2", "default/train-large is pending", "train-large is bound to gpu-2."):
        assert line in told
    assert not list(scratch.iterdir())
