"""With default settings, a task that runs as the agent's user finds no login."""

import os

import pytest

from asched_services.logins import LOGINS_FILE, read_logins
from tests.jobs.site import ASCHED, HOLD, processes, until
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

PASSWORD = "given-on-the-command-line"
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
WITHOUT_NAMESPACES = ["setpriv", "--bounding-set=-sys_admin"]


@pytest.mark.parametrize("under", [pytest.param([], id="root"), pytest.param(AS_A_USER, id="user")])
def test_a_task_finds_no_login_in_the_data_folder_or_in_another_process(site, under):
    site.up("--agent", "--user", "ann", "--password", PASSWORD, under=under)
    site.ready("up")
    (site.data / "notes").write_text("a file of the user's own\n")
    pids = [site.started["up"].pid, *map(site.child, ["nats-server --config", "run controller", "services agent"])]
    pids += processes(f"keeper.py {site.data}")
    seen = [f"/proc/{pid}/{name}" for pid in pids for name in ("environ", "cmdline", f"root{site.data / LOGINS_FILE}")]
    script = f"umount {site.data}/secrets; find {site.data} -type f -exec cat {{}} +; cat {' '.join(seen)}; id -u"
    site.submit("nosy", f"{HOLD}; {script}")
    until("its start", site.starts)
    site.login("producer", "ci")  # This replaces the file of logins.
    site.let_go()
    site.ended("nosy")

    output = site.run("logs", "nosy").stdout
    assert [each for each in (PASSWORD, *read_logins(site.data).roles.values()) if each in output] == []
    assert '"grace"' not in output
    assert "a file of the user's own" in output
    assert "--user\0ann" in output
    assert output.endswith("1000\n" if under else "0\n")


def test_an_agent_that_cannot_hide_a_login_runs_only_if_told_to(site):
    site.up("--logins")
    agent = [*WITHOUT_NAMESPACES, *ASCHED, "agent", "--gpus", 0, "--data", site.data]
    assert site.start("refusing", *agent).wait(PATIENCE_S) == 1
    assert f"they could read {site.data / LOGINS_FILE}" in site.log("refusing")
    site.start("told", *agent, "--no-isolation")
    site.join("elsewhere", "--gpus", 0, under=WITHOUT_NAMESPACES, XDG_DATA_HOME=str(site.folder))
    site.ready("told", "elsewhere")
    site.run("submit", "--wait", "test", "-r", site.data / LOGINS_FILE)
