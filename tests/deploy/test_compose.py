"""The NATS of compose.yaml: its script and configuration, with a real server, outside a container."""

import json
import os
import shutil
from pathlib import Path
from urllib.request import urlopen

import anyio
import nats
import pytest
import yaml

from conformance.processes import free_port, wait_for
from tests.support.disks import full, small_disk
from tests.support.nats import program, version
from tests.support.processes import process_group
from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.server, pytest.mark.anyio]

ROOT = Path(__file__).parents[2]
SHELL = ["busybox", "sh"] if shutil.which("busybox") else ["sh"]  # The image has the former.
AWKWARD = "1 sesame \"'\\x41 $HOME #{é};\n,"


class Container:
    def __init__(self, folder, data):
        self.folder = folder
        self.data = data
        self.port = free_port()
        self.monitor = free_port()
        config = (ROOT / "services/deploy/nats.conf").read_text().replace("0.0.0.0:4222", f"127.0.0.1:{self.port}")
        (folder / "conf").write_text(config.replace("8222", str(self.monitor)).replace("/data", f'"{data}"'))

    def running(self, **variables):
        if version() < (2, 10):
            pytest.skip("compose runs a current server")
        command = [*SHELL, ROOT / "services/deploy/run-nats.sh", self.folder / "conf", self.data]
        variables |= {"PATH": f"{Path(program()).parent}:{os.environ['PATH']}", "TMPDIR": str(self.folder)}
        return process_group(command, variables, self.folder / "log")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def logged(self, text, times=1):
        wait_for(repr(text), lambda: self.log.count(text) >= times, PATIENCE_S, every_s=0.05)

    def connect(self, **login):
        return nats.connect(f"nats://127.0.0.1:{self.port}", allow_reconnect=False, **login)


def test_nats_sees_the_login_of_the_services():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    variables = services["nats"]["environment"]
    assert {"ASCHED_TOKEN", "ASCHED_USER", "ASCHED_PASSWORD", "ASCHED_NO_FSYNC"} <= variables.keys()
    assert all(each["environment"] == variables for each in services.values() if "build" in each)


@pytest.mark.parametrize("login", [{"token": AWKWARD}, {"user": "7 ann", "password": AWKWARD}], ids=" ".join)
async def test_a_login_is_demanded(tmp_path, login):
    container = Container(tmp_path, tmp_path / "data")
    with container.running(**{f"ASCHED_{name.upper()}": value for name, value in login.items()}) as process:
        container.logged("Server is ready")
        await (await container.connect(**login)).close()
        with pytest.raises(nats.errors.Error, match="Authorization"):
            await container.connect()
        process.terminate()
        assert process.wait(PATIENCE_S) == 0
    assert "Server Exiting" in container.log
    assert "sesame" not in container.log
    assert container.data.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("name", "value"), [("TOKEN", ""), ("USER", "ann"), ("TLS_CA", "ca.pem"), ("NO_FSYNC", "2")])
def test_a_variable_that_cannot_be_honoured_is_refused_by_name(tmp_path, name, value):
    container = Container(tmp_path, tmp_path / "data")
    with container.running(**{f"ASCHED_{name}": value}) as process:
        assert process.wait(PATIENCE_S) == 2
    assert f"ASCHED_{name}" in container.log


@pytest.mark.parametrize(("variables", "syncs"), [({}, True), ({"ASCHED_NO_FSYNC": "1"}, False)])
def test_each_write_is_synced_unless_that_is_turned_off(tmp_path, variables, syncs):
    container = Container(tmp_path, tmp_path / "data")
    with container.running(**variables):
        container.logged("Server is ready")
        with urlopen(f"http://127.0.0.1:{container.monitor}/jsz") as reply:
            assert json.load(reply)["config"].get("sync_always", False) == syncs


async def test_it_tells_of_a_full_disk_and_goes_on_with_all_that_it_acknowledged(tmp_path):
    with small_disk(tmp_path / "disk") as disk, (container := Container(tmp_path, disk / "data")).running():
        container.logged("Server is ready")
        async with await container.connect() as connection:
            await connection.jetstream().add_stream(name="S", subjects=["s"], max_bytes=1 << 30)
            await connection.jetstream().publish("s", b"before")
            with full(disk):
                await connection.publish("s", bytes(100_000))
                await anyio.to_thread.run_sync(container.logged, "Make room")
        container.logged("Server is ready", times=2)
        async with await container.connect() as connection:
            assert (await connection.jetstream().get_msg("S", 1)).data == b"before"
            assert (await connection.jetstream().publish("s", b"after")).seq > 1
