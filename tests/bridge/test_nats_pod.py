"""The NATS container of the Kubernetes manifests, run on loopback with a real nats-server."""

import json
import os
import resource
import subprocess
from contextlib import ExitStack
from pathlib import Path

import nats
import pytest
import yaml

from asched.bus.store import Storage
from benchmarks import metrics
from conformance.processes import wait_for
from tests.support.nats import free_ports, program, version

MANIFESTS = Path(__file__).parents[2] / "services" / "deploy" / "kubernetes"
[WORKLOAD] = [each for each in yaml.safe_load_all((MANIFESTS / "nats.yaml").read_text()) if "Set" in each["kind"]]
[CONTAINER] = WORKLOAD["spec"]["template"]["spec"]["containers"]

pytestmark = pytest.mark.anyio
current = pytest.mark.skipif(version() < (2, 15), reason="the manifests are for nats-server 2.15")


class Pod:
    def __init__(self, folder, token):
        self.port, self.monitor = free_ports(2)
        self.url = f"nats://127.0.0.1:{self.port}"
        config = (MANIFESTS / "nats.conf").read_text().replace("/data", json.dumps(str(folder / "data")))
        config = config.replace("0.0.0.0:4222", f"127.0.0.1:{self.port}")
        (folder / "nats.conf").write_text(config.replace("0.0.0.0:8222", f"127.0.0.1:{self.monitor}"))
        (folder / "start-nats.sh").symlink_to(MANIFESTS / "start-nats.sh")
        command = [each.replace("/etc/asched", str(folder)) for each in CONTAINER["command"] + CONTAINER["args"]]
        environment = {"PATH": f"{Path(program()).parent}:{os.defpath}"} | ({} if token is None else {"TOKEN": token})
        self.process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)

    def passes(self, probe):
        return metrics.get(self.monitor, CONTAINER[probe]["httpGet"]["path"]) is not None

    def started(self):
        wait_for("NATS to start", lambda: self.passes("startupProbe"), every_s=0.02)
        return self


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(token):
            pod = Pod(tmp_path, token)
            stack.enter_context(pod.process)
            stack.callback(pod.process.kill)
            return pod

        yield start


@pytest.mark.parametrize(
    ("token", "cause"),
    [(None, "is empty"), ("", "is empty"), (" \n", "is empty"), ('" #', "has a double quote"), ("a\\", "has a double")],
)
def test_without_a_usable_token_it_does_not_start_and_says_why(start, token, cause):
    process = start(token).process
    assert f"the token in the Secret asched-nats {cause}" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


@current
@pytest.mark.parametrize("token", ["12e4abc", "a $b #c 'd'", "from-a-file\n"])
async def test_it_admits_only_the_token(start, token):
    pod = start(token).started()
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        await nats.connect(pod.url, allow_reconnect=False)
    await (await nats.connect(pod.url, token=token, allow_reconnect=False)).close()


@current
def test_it_syncs_every_write_and_its_store_holds_the_streams_and_fits_the_volume(start):
    config = json.loads(metrics.get(start("token").started().monitor, "/jsz"))["config"]
    volume = WORKLOAD["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"]
    assert config["sync_always"]
    assert Storage().total_bytes < config["max_storage"] < int(volume.removesuffix("Gi")) << 30


@current
async def test_the_liveness_probe_fails_once_a_write_has_failed(start):
    pod = start("token").started()
    async with await nats.connect(pod.url, token="token") as connection:
        await connection.jetstream().add_stream(name="S", subjects=["s"])
        assert pod.passes("livenessProbe")
        resource.prlimit(pod.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))  # As good as a full disk.
        await connection.publish("s", bytes(8192))
        await connection.flush()
        wait_for("the probe to fail", lambda: not pod.passes("livenessProbe"), every_s=0.02)
    assert metrics.get(pod.monitor, "/varz"), "it still answers, so nothing else would restart it"
