import json
import signal
import subprocess
import sys

import pytest

from tests.examples.programs import EXAMPLES, environment, example_agent, run, with_payload
from tests.support.manifests import HOSTNAME, node
from tests.support.services import PATIENCE_S

SAMPLE = ["-f", EXAMPLES / "fleet.yaml", "-f", EXAMPLES / "pods.yaml"]


@pytest.fixture(scope="module")
def fleet(shared, tmp_path_factory):
    with example_agent(shared, tmp_path_factory.mktemp("fleet") / "log", "here", "--cpu", "64", "--memory", "8Gi"):
        yield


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
    assert deployment.wait("the eviction", lambda: dict(deployment.outside.evictions()).get(name)) == "Deleted"


@pytest.mark.server
@pytest.mark.anyio
async def test_the_agent_starts_what_waits_for_it_and_not_what_an_earlier_one_started(deployment, client, tmp_path):
    await client.report_node(node("back", cpu="1"))
    pods = [with_payload(name, f"touch {tmp_path / name}", nodeSelector={HOSTNAME: "back"}) for name in ("old", "new")]
    old, _ = [(await client.submit(each)).pod for each in pods]
    await client.report_pod(old, "Running")
    with example_agent(deployment, tmp_path / "log", "back"):
        phases = [(await client.wait(name, timeout=PATIENCE_S)).status.phase for name in ("old", "new")]
    assert phases == ["Failed", "Succeeded"]
    assert [(tmp_path / name).exists() for name in ("old", "new")] == [False, True]
