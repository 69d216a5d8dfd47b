"""What `make install` does about nats-server. Stand-ins play the old server and the script that downloads one."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "ensure-nats.sh"


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(("found", "fetches"), [("2.9.10", True), ("2.10.0", False), ("3.0.0", False)])
def test_a_current_server_is_fetched_only_beside_an_older_one(tmp_path, found, fetches):
    venv = tmp_path / "bin"
    venv.mkdir()
    program(tmp_path / "nats-server", f"echo nats-server: v{found}")
    program(tmp_path / "apt-get", "exit 1")
    program(tmp_path / "current", "echo nats-server: v2.15.1")
    program(tmp_path / "debian-program.sh", f'cp {tmp_path}/current "$1/nats-server"')
    command = [shutil.copy(SCRIPT, tmp_path), venv]
    done = subprocess.run(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, text=True)
    assert (done.returncode, (venv / "nats-server").exists(), "needs nats-server" in done.stderr) == (0, fetches, False)
