import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.services import PATIENCE_S

pytestmark = [pytest.mark.server, pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the children")]


def test_the_services_end_when_up_is_killed_outright(nats_server):
    command = [sys.executable, "-m", "asched_services", "up", "--nats", nats_server.url, "--no-dashboard"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ASCHED_")}
    variables["ASCHED_STORAGE_MB"] = "64"
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True, start_new_session=True) as up:
        try:
            assert "Ctrl-C stops everything.\n" in up.stdout
            up.kill()
            up.communicate(timeout=PATIENCE_S)  # The pipe stays open while any child lives.
            assert up.returncode == -signal.SIGKILL
        finally:
            with suppress(ProcessLookupError):
                os.killpg(up.pid, signal.SIGKILL)
