"""`asched up` and `asched demo` as real processes, each in a process group of its own."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from asched_services import supervisor
from asched_services.supervisor import SupervisorError, programs
from conformance.processes import free_port, wait_for
from tests.support.commands import asched, asched_json, saved
from tests.support.disks import full, mounted, small_disk
from tests.support.manifests import node, pod
from tests.support.nats import program, version
from tests.support.processes import process_group
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.server

# `asched`, which finds only the nats-server that the suite runs on.
MAIN = """
import sys
from asched_services.cli import main
from asched_services.supervisor import programs
programs.folders = lambda: [sys.argv[1]]
main(sys.argv[2:])
"""
AWKWARD = "1 sesame \"'\\x41 $HOME #{é};\n,"


@pytest.fixture(autouse=True)
def no_fsync_on_an_old_server(monkeypatch):
    if version() < (2, 10):
        monkeypatch.setenv("ASCHED_NO_FSYNC", "1")


def running(folder, *arguments, under=(), **variables):
    """Its output goes to `log` in the folder."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
    inherited["ASCHED_NO_FSYNC"] = os.environ.get("ASCHED_NO_FSYNC", "")
    environment = inherited | {"XDG_DATA_HOME": str(folder), "ASCHED_STORAGE_MB": "64"} | variables
    command = [*under, sys.executable, "-P", "-c", MAIN, Path(program()).parent, *map(str, arguments)]
    return process_group(command, environment, folder / "log")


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

        for name in ("run worker", "nats-server --config"):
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


def test_each_process_of_up_has_the_metrics_port_that_the_manual_states(monkeypatch):
    commands = []
    monkeypatch.setattr(supervisor, "Child", lambda _, command, **__: commands.append(command))
    monkeypatch.setattr(supervisor, "free_port", int)
    services = supervisor.Supervisor({"metrics_port": 9100})
    services.start_all(workers=1)
    services.start_service("controller")
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    stated = re.findall(r':(\d+)"\], labels: \{service: (\w+)', manual)
    assert [(each[each.index("--metrics-port") + 1], each[each.index("run") + 1]) for each in commands] == stated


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


def placements(live):
    return {
        each["metadata"]["name"]: each["spec"].get("nodeName") for each in asched_json("get", "pods", *live)["items"]
    }


@contextmanager
def serving(folder, data, *arguments, **variables):
    """The process, and the options that reach it."""
    port = free_port()
    with running(folder, "up", "--port", port, "--data", data, "--no-dashboard", *arguments, **variables) as up:
        logged(folder, "Ctrl-C stops everything")
        yield up, ["--nats", f"127.0.0.1:{port}", "--timeout", PATIENCE_S]


def test_a_file_in_the_working_directory_does_not_replace_a_module(tmp_path, monkeypatch):
    (tmp_path / "nats.py").write_text("raise SystemExit('imported by mistake')")
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path, tmp_path / "data"):
        assert "imported by mistake" not in (tmp_path / "log").read_text()


def test_a_power_cut_loses_no_binding(tmp_path):
    if version() < (2, 10) or not shutil.which("mkfs.ext4"):
        pytest.skip("needs nats-server 2.10 and mkfs.ext4")
    image, cut = tmp_path / "live.img", tmp_path / "cut.img"
    subprocess.run(["mkfs.ext4", "-q", image, "64M"], check=True, capture_output=True)
    pods = [pod(f"web-{index}") for index in range(3)]
    with mounted(tmp_path / "live", "-o", "loop", image) as disk, serving(tmp_path, disk / "data") as (up, live):
        asched("apply", "-f", saved(tmp_path / "in.yaml", node("a"), *pods), "--wait", *live)
        os.killpg(up.pid, signal.SIGSTOP)
        shutil.copy(image, cut)  # It lacks whatever is only in the page cache.
    with mounted(tmp_path / "cut", "-o", "loop", cut) as disk, serving(tmp_path, disk / "data") as (_, live):
        assert placements(live) == {"web-0": "a", "web-1": "a", "web-2": "a"}


def test_up_tells_of_a_full_disk_and_goes_on_once_there_is_room(tmp_path):
    with small_disk(tmp_path / "disk") as disk, serving(tmp_path, disk / "data") as (_, live):
        asched("apply", "-f", saved(tmp_path / "in.yaml", node("a"), pod("before")), "--wait", *live)
        with full(disk):
            many = saved(tmp_path / "many.yaml", *(node(f"spare-{index}") for index in range(100)))
            asched("apply", "-f", many, *live, "--timeout", 0.5, status=1)
            wait_for("the warning", lambda: "No space left on device. Make room" in (tmp_path / "log").read_text(), 60)
        asched("apply", "-f", saved(tmp_path / "in.yaml", node("b"), pod("after")), "--wait", *live)
        bound = placements(live)
        assert bound["before"] == "a"
        assert bound["after"]


@pytest.mark.parametrize("login", [{"token": AWKWARD}, {"user": "7 ann", "password": AWKWARD}], ids=" ".join)
def test_its_server_demands_the_login_and_shows_it_to_nobody(tmp_path, login):
    data = tmp_path / "data"
    data.mkdir(0o755)
    variables = {f"ASCHED_{name.upper()}": value for name, value in login.items()}
    with serving(tmp_path, data, **variables) as (up, live):
        asched("apply", "-f", saved(tmp_path / "in.yaml", node("a"), pod("web")), "--wait", *live, env=variables)
        assert "refused the credentials" in asched("get", "pods", *live, status=1).stderr
        assert "sesame" not in json.dumps(children(up))
    assert data.stat().st_mode & 0o777 == 0o700
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()]


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        ([], {"ASCHED_TOKEN": ""}, "(ASCHED_TOKEN) is empty"),
        (["--user", "ann", "--password", ""], {}, "(ASCHED_PASSWORD) is empty"),
        ([], {"ASCHED_TLS_CA": ""}, "(ASCHED_TLS_CA) is empty"),
        (["--user", "ann"], {}, "this has --user"),
        (["--password", "x"], {}, "this has --password"),
        (["--user", "ann", "--password", "x", "--token", "y"], {}, "and --token"),
        (["--token", "$2a$10$x"], {}, "bcrypt"),
        (["--token", "\udcff"], {}, "not valid UTF-8"),
        *[([f"--{name}", __file__], {}, f"cannot demand --{name}") for name in ("credentials", "tls-ca", "tls-cert")],
        (["--nats", "127.0.0.1:1", "--port", "4222"], {}, "--port (ASCHED_PORT) is for"),
        (["--data", "here"], {"ASCHED_NATS": "127.0.0.1:1"}, "--data (ASCHED_DATA) is for"),
        (["--nats", "127.0.0.1:1", "--no-fsync"], {}, "--no-fsync (ASCHED_NO_FSYNC) is for"),
        (["--no-dashboard", "--dashboard-port", "0"], {}, "--dashboard-port has no use"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused_by_name(monkeypatch, arguments, variables, message):
    monkeypatch.setattr("asched_services.cli.up.Supervisor", lambda *_: pytest.fail("it went on to start"))
    monkeypatch.delenv("ASCHED_NO_FSYNC", raising=False)
    assert message in asched("up", *arguments, env=variables, status=2).stderr


def test_the_newest_server_is_taken_and_an_old_one_only_without_fsync(tmp_path, monkeypatch):
    for release in ("2.9.10", "2.15.1", "2.10.0", "broken"):
        (tmp_path / release).mkdir()
        (tmp_path / release / "nats-server").write_text(f"#!/bin/sh\necho nats-server: v{release}\n")
        (tmp_path / release / "nats-server").chmod(0o700)
    monkeypatch.setattr(programs, "folders", lambda: sorted(map(str, tmp_path.iterdir()), reverse=True))
    assert programs.newest(fsync=True).version == (2, 15, 1)

    monkeypatch.setattr(programs, "folders", lambda: [str(tmp_path / "2.9.10")])
    assert programs.newest(fsync=False).version == (2, 9, 10)
    with pytest.raises(SupervisorError, match=r"version 2\.9\.10.*make install.*--no-fsync"):
        programs.newest(fsync=True)
