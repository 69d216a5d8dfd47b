"""The control plane's fixture applies them, with strict validation and warnings as errors."""

import subprocess

import click
import pytest
import yaml

from asched.engine.configuration import load_configuration
from asched_services.cli import run
from conformance.control_plane import collection_url
from tests.bridge.cluster.kubernetes import ACCOUNT, MANIFESTS
from tests.support.nats import program
from tests.support.services import SERVICES


@pytest.fixture(scope="module")
def templates(control_plane):
    """As the API server stored them, by name."""
    workloads = "/apis/apps/v1/namespaces/asched-system/"
    found = [control_plane.call("GET", workloads + plural)["items"] for plural in ("deployments", "statefulsets")]
    return {each["metadata"]["name"]: each["spec"]["template"] for items in found for each in items}


def test_every_pod_is_admitted_under_the_restricted_standard_and_has_probes(control_plane, templates):
    assert set(templates) == {f"asched-{name}" for name in (*SERVICES, "bridge", "nats")}
    for name, template in templates.items():
        spec = template["spec"] | {"volumes": [*template["spec"]["volumes"], {"name": "data", "emptyDir": {}}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "asched-system"}}
        control_plane.call("POST", collection_url(pod) + "?dryRun=All", pod | {"spec": spec})
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= spec["containers"][0].keys()
        assert spec.get("automountServiceAccountToken", True) == (name == "asched-bridge")


@pytest.mark.parametrize("service", [*SERVICES, "bridge"])
def test_the_command_line_takes_each_services_arguments(templates, service):
    verb, *arguments = templates[f"asched-{service}"]["spec"]["containers"][0]["args"]
    options = run.command.make_context(verb, arguments, click.Context(run.command)).params
    assert (verb, options["name"], options["evict"]) == ("run", service, service != "binder")


def test_the_configuration_has_the_profile_asched():
    assert "asched" in load_configuration(yaml.safe_load((MANIFESTS / "configuration.yaml").read_text())).profiles


def test_nats_takes_its_configuration_with_a_token_that_starts_with_digits(templates):
    variables = {each["name"]: each.get("value") for each in templates["asched-nats"]["spec"]["containers"][0]["env"]}
    environment = {"QUOTED_TOKEN": variables["QUOTED_TOKEN"].replace("$(TOKEN)", "12e4abc")}
    checked = subprocess.run([program(), "-t", "-c", MANIFESTS / "nats.conf"], env=environment, capture_output=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize(
    ("verb", "resource", "allowed"),
    [
        ("list", "pods", True),
        ("list", "secrets", False),
        ("get", "configmaps", False),
        ("create", "pods", False),
        ("patch", "pods", False),
        ("patch", "nodes", False),
        ("delete", "persistentvolumes", False),
    ],
)
def test_the_service_account_has_no_rights_that_the_bridge_does_not_use(control_plane, verb, resource, allowed):
    review = {"spec": {"user": ACCOUNT, "resourceAttributes": {"verb": verb, "resource": resource}}}
    answer = control_plane.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    assert answer["status"]["allowed"] == allowed
