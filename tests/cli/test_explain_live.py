import pytest

from tests.support.commands import asched, asched_json, saved
from tests.support.manifests import node, pod
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def shared(shared):
    shared.outside.send(node("a"), pod("big", cpu="9", namespace="team"), pod("web", cpu="1"))
    assert shared.outside.node_of("web") == "a"
    return shared


@pytest.fixture
def live(deployment):
    return ("explain", *deployment.connection_options, "--timeout", PATIENCE_S)


def test_a_bound_pod_is_shown_with_what_was_recorded(live):
    text = asched(*live, "web").stdout
    assert text.startswith("default/web is on a\n")
    assert "NodeResourcesFit" in text


@pytest.mark.parametrize("naming", [("team/big",), ("big", "-n", "team")])
def test_a_pending_pod_is_shown_with_its_numbers(live, naming):
    assert asched_json(*live, *naming)["refused"][0]["detail"].startswith("needs 9 CPU; the most free is 3, on a")


def test_a_file_without_nodes_is_tried_on_the_cluster_and_not_kept(live, tmp_path):
    (report,) = asched_json(*live, "-f", saved(tmp_path / "pod.yaml", pod("maybe", cpu="3")))
    assert (report["verdict"], report["node"]) == ("Fits", "a")
    assert "default/maybe" in asched(*live, "maybe", status=1).stderr


def test_services_that_do_not_answer_are_a_failure_with_a_cause(deployment):
    options = ("--nats", deployment.server.url, "--prefix", "nobody", "--timeout", 0.5)
    assert asched("explain", "web", *options, status=1).stderr.startswith("Error: ")
