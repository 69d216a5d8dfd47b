"""The server that docs/integrating.md starts."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest

from conformance.processes import wait_for
from tests.support.nats import START_S, free_ports, program, version

pytestmark = pytest.mark.server

CONFIG = Path(__file__).parents[2] / "services/deploy/nats-with-roles.conf"


def test_it_syncs_and_its_storage_limit_does_not_follow_the_free_space(tmp_path):
    if version() < (2, 10):
        pytest.skip("needs nats-server 2.10")
    port, monitor = free_ports(2)
    log = tmp_path / "log"
    log.touch()
    where = ["--store_dir", tmp_path, "--log", log, "--port", str(port), "--http_port", str(monitor)]
    passwords = {f"{role}_PASSWORD": "secret" for role in ("SERVICES", "PRODUCER", "EDGE_1")}
    with subprocess.Popen([program(), "--config", CONFIG, *where], env=passwords) as server:
        try:
            wait_for("the server", lambda: "Server is ready" in log.read_text(), START_S, every_s=0.05)
            with urlopen(f"http://127.0.0.1:{monitor}/jsz") as reply:
                config = json.load(reply)["config"]
        finally:
            server.kill()
    assert config["sync_always"]
    assert config["max_storage"] > shutil.disk_usage(tmp_path).total
    assert config["store_dir"] == str(tmp_path / "jetstream")
