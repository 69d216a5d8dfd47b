"""`asched up --agent`, its logins, and an agent's ways with a task."""

import os
import re
import signal
from pathlib import Path

import pytest

from asched_services.logins import LOGINS_FILE
from conformance.processes import free_port
from tests.jobs.site import ASCHED, HOLD, Site, until
from tests.managed.bench import workload
from tests.support.commands import asched, saved
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S

README = Path(__file__).parents[2] / "README.md"


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("one")) as site:
        (fake := site.folder / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: T4'; echo 'GPU 1: T4'\n")
        fake.chmod(0o700)
        site.up("--agent", PATH=f"{site.folder}:{os.environ['PATH']}")
        site.ready("up")
        yield site


def test_a_sweep_runs_each_index_once_and_logs_shows_each_ones_output(one):
    command = ["--array", "0-99", "--wait", "--", "sh", "-c", "echo $JOB_COMPLETION_INDEX"]
    assert "--array 0-99 --wait -- sh -c 'echo $JOB_COMPLETION_INDEX'" in README.read_text()
    name = one.run("submit", *command).stdout.strip()
    assert re.sub(r"\[.*\] ", "", one.run("logs", name).stdout).split() == list(map(str, range(100)))
    assert len(one.json("get", "pods", "-l", f"job-name={name}")["items"]) == 100


def test_the_agent_finds_what_the_machine_has(one):
    [found] = [each for each in one.json("get", "nodes")["items"] if "nvidia.com/gpu" in each["status"]["allocatable"]]
    assert found["status"]["allocatable"]["nvidia.com/gpu"] == "2"
    assert {"cpu", "memory"} <= found["status"]["allocatable"].keys()


def test_the_logins_are_demanded_and_only_their_owner_can_read_them(one):
    url = one.login("producer", "ci")["ASCHED_NATS"]
    stranger = asched("get", "pods", "--nats", url, "--data", one.folder / "elsewhere", status=1)
    assert "refused the credentials" in stranger.stderr
    assert not [
        path for path in (one.data, *one.data.iterdir()) if path.stat().st_mode & 0o077 and path.name != "agents"
    ]


def test_the_kept_login_goes_to_no_other_server(one, nats_server):
    nats_server.stop()
    nats_server.config = "authorization { token: other }\ntrace: true"
    nats_server.start()
    one.run("get", "pods", "--nats", nats_server.url, status=1)
    assert "CONNECT" in nats_server.log
    assert "services" not in nats_server.log


def test_a_new_login_works_at_once_within_its_role_and_until_it_is_revoked(one):
    tenant = one.login("tenant", "ml")
    assert tenant == one.login("tenant", "ml")
    one.run("apply", "-f", saved(one.folder / "own.yaml", pod("own", cpu="9999", namespace="ml")), **tenant)
    assert "own" in one.run("get", "pods", **tenant).stdout
    unconfined = tenant | {"ASCHED_TENANT": ""}
    for login, command in [
        (unconfined, "get pods -A"),
        (unconfined, "submit true"),
        (one.login("node", "7.far"), "get jobs"),
        (one.login("producer", "ci"), f"apply -f {saved(one.folder / 'node.yaml', node('mine'))}"),
    ]:
        assert "permissions do not allow" in one.run(*command.split(), status=1, **login).stderr
    one.run("credentials", "tenant", "ml", "--revoke")
    assert "refused the credentials" in one.run("get", "pods", status=1, **tenant).stderr


def test_logs_follows_a_task_from_before_its_start_to_its_end(one):
    one.submit("talk", f"echo first; {HOLD}; echo last")
    follower = one.start("follower", *ASCHED, "logs", "-f", "talk", "--data", one.data)
    one.logged("follower", "first")
    one.let_go(one.starts("talk")[0][0])
    assert follower.wait(PATIENCE_S) == 0
    assert one.log("follower") == "first\nlast\n"


def test_a_deleted_job_that_ignores_sigterm_is_killed_after_its_grace(one):
    container = {"command": one.script(f"trap '' TERM; touch $0/deaf; {HOLD}")}
    job = workload("Job", "deaf", container=container, pod={"terminationGracePeriodSeconds": 1})
    one.run("apply", "--managed", "-f", saved(one.folder / "deaf.yaml", job))
    until("its start", (one.folder / "deaf").exists)
    one.run("delete", "job", "deaf", "--wait")
    assert not one.is_alive(one.starts("deaf")[0][0])
    assert "not found" in one.run("get", "jobs", "deaf", status=1).stderr


def test_a_task_whose_keeper_is_killed_is_ended_and_run_again_with_no_failure(one):
    one.submit("orphan", HOLD)
    [(first, _)] = until("its start", lambda: one.starts("orphan"))
    os.kill(one.keeper_of(first), signal.SIGKILL)
    [(second, _)] = until("its second start", lambda: one.starts("orphan")[1:])
    assert not one.is_alive(first)
    one.let_go(second)
    assert one.ended("orphan")["type"] == "Complete"


def test_a_task_goes_to_a_node_that_has_its_program_and_daemons_follow_new_nodes(one):
    daemons = workload("DaemonSet", "daemon", container={"command": one.script(HOLD)})
    one.run("apply", "--managed", "-f", saved(one.folder / "daemons.yaml", daemons))
    (one.folder / "bin").mkdir()
    (one.folder / "bin/rare").symlink_to("/bin/true")
    path = f"{one.folder / 'bin'}:{os.environ['PATH']}"
    one.join("second", "--cpu", 1, "--memory", "1Gi", "--gpus", 0, PATH=path)
    until("a daemon on each node", lambda: len(one.starts("daemon")) == 2)
    one.run("submit", "--name", "rare", "--array", "0-7", "--wait", "rare")
    assert one.json("get", "jobs", "rare")["status"]["failed"] == 0
    one.run("delete", "daemonset/daemon", "--wait")


def test_a_deployment_rolls_to_its_new_command(one):
    def apply(version):
        command = one.script(f'touch "$0/v{version}.$POD_NAME"; {HOLD}')
        manifest = workload("Deployment", "web", container={"command": command}, replicas=2)
        one.run("apply", "--managed", "-f", saved(one.folder / "web.yaml", manifest))
        return until("two to start", lambda: len(found := list(one.folder.glob(f"v{version}.*"))) == 2 and found)

    old = [path.suffix[1:] for path in apply(1)]
    apply(2)
    until("the old ones to end", lambda: not any(map(one.is_alive, old)))
    until("both to be ready", lambda: "2/2" in one.run("get", "deployments").stdout)
    one.run("delete", "deployment", "web", "--wait")
    assert len(one.starts("web")) == 4


def test_a_preempted_task_is_run_again_even_if_it_exits_with_0(one):
    container = {"command": one.script(f'trap "exit 0" TERM; touch "$0/meek"; {HOLD}')}
    container["resources"] = {"limits": {"nvidia.com/gpu": 2}}
    job = workload("Job", "meek", container=container, pod={"priority": -1}, backoffLimit=0)
    one.run("apply", "--managed", "-f", saved(one.folder / "meek.yaml", job))
    until("its start", (one.folder / "meek").exists)
    one.submit("urgent", "true", "--gpus", 1, "--wait")
    [(second, _)] = until("its second start", lambda: one.starts("meek")[1:])
    one.let_go(second)
    assert one.ended("meek")["type"] == "Complete"


def test_tasks_share_a_gpu_in_fractions(one):
    one.submit("share", f'echo "$CUDA_VISIBLE_DEVICES"; {HOLD}', "--gpus", 0.5, "--array", "0-3")
    one.let_go(*dict(until("all four to start", lambda: len(one.starts("share")) == 4 and one.starts("share"))))
    one.ended("share")
    assert sorted(re.findall(r"\] (.*)", one.run("logs", "share").stdout)) == ["0", "0", "1", "1"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_task_that_runs_as_another_user_cannot_read_a_login(one):
    one.join("strict", "--cpu", 1, "--memory", "1Gi", "--gpus", 0, "--run-as", "nobody")
    one.ready("strict")
    script = f"id -un; cat {one.data / LOGINS_FILE} /proc/{one.started['strict'].pid}/environ"
    where = ["--on", "kubernetes.io/hostname=strict", "--workdir", "/"]
    one.run("submit", "--name", "nosy", *where, "--wait", "sh", "-c", script, status=1)
    user, *refusals = one.run("logs", "nosy").stdout.splitlines()
    assert (user, [line.rpartition(": ")[2] for line in refusals]) == ("nobody", ["Permission denied"] * 2)
    one.started["strict"].terminate()
    assert one.started["strict"].wait(PATIENCE_S) == 0


def test_an_agent_refuses_a_server_that_lets_anyone_in(site, nats_server):
    login = ["--nats", nats_server.url, "--token", "ignored", "--data", site.data]
    assert site.start("agent", *ASCHED, "agent", "--gpus", 0, *login).wait(PATIENCE_S) == 1
    assert "lets clients in without a login" in site.log("agent")


def test_a_cluster_that_had_no_logins_keeps_its_objects_and_then_always_demands_them(site):
    url = f"127.0.0.1:{(port := free_port())}"
    for options in ([], ["--logins"], []):
        site.up("--port", port, *options)
        if not (site.data / LOGINS_FILE).exists():
            site.run("apply", "-f", saved(site.folder / "node.yaml", node("old")), "--nats", url)
        assert "old" in site.run("get", "nodes", "--nats", url).stdout
        stranger = ["get", "nodes", "--nats", url, "--data", site.folder / "elsewhere"]
        asched(*stranger, status=int((site.data / LOGINS_FILE).exists()))
        site.started["up"].terminate()
        site.started["up"].wait()
    assert (site.data / LOGINS_FILE).exists()
