"""The producer and the follower in Node.js."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.examples.programs import EXAMPLES, environment
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.server


def run(deployment, program, *arguments):
    command = ["node", EXAMPLES / "node" / program, *arguments]
    return subprocess.run(command, env=environment(deployment), capture_output=True, text=True, timeout=PATIENCE_S)


@contextmanager
def following(deployment, file):
    """Gives its next line. It is killed outright at the end."""
    command = ["node", EXAMPLES / "node/follow.js", file]
    with subprocess.Popen(command, env=environment(deployment), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("cpu", "status", "text"),
    [
        ("1", 0, "job: Bound: rack.1"),
        ("99", 0, "job: Pending: 0/1 nodes are available: 1 Insufficient cpu."),
        ("much", 1, "job: Rejected: spec.containers[0].resources.requests[cpu]"),
    ],
)
def test_the_producer_prints_the_fate_of_its_pod(deployment, cpu, status, text):
    deployment.outside.send(node("rack.1"))
    result = run(deployment, "produce.js", "job", cpu)
    assert result.stdout.startswith(text), result.stderr
    assert result.returncode == status


def test_the_follower_outlasts_the_server_goes_on_where_it_was_killed_and_tells_of_a_gap(deployment, tmp_path):
    outside = deployment.outside
    file = tmp_path / "position"

    def place(name):
        outside.send(pod(name))
        outside.node_of(name)

    def has_saved_all():
        return file.exists() and int(file.read_text()) == len(outside.stored("DECISIONS"))

    outside.send(node("rack.1"))
    place("first")
    with following(deployment, file) as line:
        assert "Binding default/first rack.1" in iter(line, "")
        deployment.server.restart()
        place("second")
        assert line() == "Binding default/second rack.1"
        deployment.wait("its position", has_saved_all)

    place("missed")
    outside.delete(pod("first"))
    with following(deployment, file) as line:
        assert [line(), line()] == ["Binding default/missed rack.1", "Eviction default/first rack.1"]
        deployment.wait("its position", has_saved_all)

    place("dropped")
    place("kept")
    assert outside.api("PURGE", "DECISIONS", {"keep": 1})["success"]
    result = run(deployment, "follow.js", file)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no longer kept" in result.stderr
