import json
import signal
import subprocess
import sys

import pytest

from tests.examples.programs import EXAMPLES, Fleet, cancelled, environment, run, with_payload
from tests.support.manifests import HOSTNAME
from tests.support.services import PATIENCE_S

SAMPLE = ["-f", EXAMPLES / "fleet.yaml", "-f", EXAMPLES / "pods.yaml"]
HERE = {"nodeSelector": {HOSTNAME: "here"}}


@pytest.fixture(scope="module")
def fleet(shared, tmp_path_factory):
    with Fleet(shared, tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start("here", "--cpu", "64", "--memory", "8Gi", "--label", "disk=ssd", "--grace", "0.3")
        fleet.wait_until_caught_up("here")
        yield fleet


def test_the_library_example_explains_and_schedules():
    lines = run(EXAMPLES / "library.py", check=True).stdout.splitlines()
    assert lines[0] == "web cannot go to {'small': ['Insufficient cpu']}"
    assert lines[-3:] == [
        "web goes to large",
        "batch: 0/3 nodes are available: 3 Insufficient cpu.",
        "urgent would preempt ['default/web'] on large",
    ]


def test_the_sample_has_a_spread_deployment_a_gpu_job_and_a_pod_that_fits_nowhere():
    result = json.loads(run("-m", "asched_services", "simulate", *SAMPLE, "-o", "json").stdout)
    placed = sorted((each["pod"].partition("-")[0], each["node"]) for each in result["bindings"])
    assert placed == [("default/train", "gpu-1"), *2 * [("default/web", "rack-1")], *2 * [("default/web", "rack-2")]]
    assert [(each["pod"], each["reason"]) for each in result["pending"]] == [("default/analytics", "Unschedulable")]


@pytest.mark.server
def test_plain_nats_prints_a_binding(deployment):
    binding = json.loads(run(EXAMPLES / "plain_nats.py", env=environment(deployment), check=True).stdout)
    assert (binding["kind"], binding["metadata"]["name"], binding["target"]["name"]) == ("Binding", "hello", "plain-1")


@pytest.mark.server
@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--cpu", "10", "--", "test", "a b", "=", "a b"], 0, "Succeeded on here: 'exit status 0'"),
        (["--cpu", "10", "--", "sh", "-c", "exit 7"], 1, "Failed on here: 'exit status 7'"),
        (["--cpu", "much", "true"], 1, "was rejected: spec.containers[0].resources.requests[cpu]"),
    ],
)
def test_the_submitter_tells_the_outcome(deployment, fleet, arguments, status, text):
    result = run(EXAMPLES / "submit.py", *arguments, env=environment(deployment))
    assert text in result.stdout
    assert result.returncode == status


@pytest.mark.server
def test_interrupting_the_submitter_cancels_its_job(deployment, fleet):
    command = [sys.executable, EXAMPLES / "submit.py", "--cpu", "10", "sleep", "100"]
    # A test run in the background inherits an ignored SIGINT.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "env": environment(deployment)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as submitter:
        try:
            name = submitter.stdout.readline().split()[0]
            submitter.send_signal(signal.SIGINT)
            assert submitter.wait(PATIENCE_S) == 1
        finally:
            submitter.kill()
    deployment.outside.event(name, "Failed")
    assert fleet.wait("the eviction", lambda: dict(deployment.outside.evictions()).get(name)) == "Deleted"


@pytest.mark.server
def test_the_agent_releases_a_pod_whose_program_it_lacks_and_runs_it_once_it_can(deployment, fleet):
    program = fleet.directory / "late program"
    deployment.outside.send(with_payload("lacking", f"'{program}'", nodeSelector={"disk": "ssd"}))
    assert "there is no program" in deployment.outside.event("lacking", "Released")["message"]
    program.symlink_to("/bin/sh")
    deployment.outside.event("lacking", "Succeeded")


@pytest.mark.server
@pytest.mark.anyio
@pytest.mark.parametrize("payload", ["", "echo 'unclosed", "echo \0"])
async def test_the_agent_fails_a_pod_that_no_node_could_run(client, fleet, payload):
    outcome = await client.submit(with_payload("bad", payload, uid=f"bad-{len(payload)}", **HERE))
    ended = await client.wait(outcome.pod, timeout=PATIENCE_S)
    assert (ended.status.phase, ended.status.reason) == ("Failed", "BadPayload")


@pytest.mark.server
@pytest.mark.anyio
async def test_the_agent_kills_an_evicted_job_that_ignores_sigterm(client, fleet):
    job = fleet.job("deaf", held=True, before="trap '' TERM", **HERE)
    await client.apply(job)
    fleet.wait_for_start("deaf")
    await client.apply(cancelled(job))
    ended = await client.wait("deaf", timeout=PATIENCE_S)
    assert (ended.status.phase, ended.status.reason, ended.status.message) == ("Failed", "Deleted", "no exit status")
    assert not fleet.is_alive("deaf")


@pytest.mark.server
def test_the_agent_stops_a_replaced_job_and_runs_its_replacement(deployment, fleet):
    deployment.outside.send(fleet.job("twin", held=True, uid="../old", **HERE))
    fleet.wait_for_start("twin")
    deployment.outside.send(with_payload("twin", "true", uid="../new", **HERE))
    assert deployment.outside.event("twin", "Succeeded")["involvedObject"]["uid"] == "../new"
    fleet.wait("the old job to end", lambda: not fleet.is_alive("twin"))


def test_the_agent_names_a_bad_option(tmp_path):
    result = run(EXAMPLES / "agent.py", "here", "--memory", "lots", "--data", tmp_path, "--nats", "nats://127.0.0.1:0")
    assert result.returncode == 1
    assert result.stderr.startswith("agent: status.allocatable[memory]")
