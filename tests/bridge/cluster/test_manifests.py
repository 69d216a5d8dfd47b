"""The control plane's fixture applies them, with strict validation and warnings as errors."""

import json

import click
import pytest
import yaml
from msgspec import Raw

from asched.config.configuration import load_configuration
from asched_services.bridge.stripping import Stripper
from asched_services.cli import run
from conformance.control_plane import collection_url
from tests.bridge.cluster.kubernetes import ACCOUNT, MANIFESTS
from tests.support.services import SERVICES

HIGHEST_USER_PRIORITY = 10**9


@pytest.fixture(scope="module")
def templates(control_plane):
    """As the API server stored them, by name."""
    workloads = "/apis/apps/v1/namespaces/asched-system/"
    found = [control_plane.call("GET", workloads + plural)["items"] for plural in ("deployments", "statefulsets")]
    by_name = {each["metadata"]["name"]: each["spec"]["template"] for items in found for each in items}
    assert set(by_name) == {f"asched-{name}" for name in (*SERVICES, "bridge", "nats")}
    return by_name


def admitted(control_plane, name, template):
    spec = template["spec"] | {"volumes": [*template["spec"]["volumes"], {"name": "data", "emptyDir": {}}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "asched-system"}}
    return control_plane.call("POST", collection_url(pod) + "?dryRun=All", pod | {"spec": spec})


def test_every_pod_is_admitted_under_the_restricted_standard_and_has_probes(control_plane, templates):
    for name, template in templates.items():
        spec = admitted(control_plane, name, template)["spec"]
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= spec["containers"][0].keys()
        assert spec.get("automountServiceAccountToken", True) == (name == "asched-bridge")


@pytest.mark.parametrize("service", [*SERVICES, "bridge"])
def test_the_command_line_takes_each_services_arguments(templates, service):
    verb, *arguments = templates[f"asched-{service}"]["spec"]["containers"][0]["args"]
    options = run.command.make_context(verb, arguments, click.Context(run.command)).params
    assert (verb, options["name"]) == ("run", service)


def test_the_configuration_has_the_profile_asched():
    assert "asched" in load_configuration(yaml.safe_load((MANIFESTS / "configuration.yaml").read_text())).profiles


def test_no_workload_outranks_ascheds_pods_and_asched_never_chooses_them_as_victims(control_plane, templates):
    stripper = Stripper({"asched"}, own_victims=True, other_victims=True)
    for name, template in templates.items():
        pod = admitted(control_plane, name, template)
        assert pod["spec"]["priority"] == HIGHEST_USER_PRIORITY
        pod["spec"]["nodeName"] = "a"
        assert not stripper.strip("Pod", Raw(json.dumps(pod))).preemptible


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
