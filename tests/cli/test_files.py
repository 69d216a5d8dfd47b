"""What a user is told about the files, through `simulate`."""

import json
import os

import pytest

from tests.support.commands import asched

NODE = "kind: Node\nmetadata: {name: a}\nstatus: {allocatable: {cpu: 4, memory: 8Gi}}\n---\n"
POD = """\
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: sidecar
  - name: app
    resources:
      requests:
        cpu: 500m
        memory: 256Mi
"""
DEPLOYMENT = """\
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - resources:
          limits: {cpu: 1}
"""


def told(text, status=0):
    return asched("simulate", "-f", "-", input=text, status=status).stderr.splitlines()


@pytest.mark.parametrize("text", [POD, DEPLOYMENT, POD.replace("256Mi", "1288490188800m"), POD.replace("500m", "96")])
def test_a_sound_file_gets_no_remark(text):
    assert told(NODE + text) == []


def test_real_fields_that_resemble_others_get_no_remark():
    pod = POD.replace("name: sidecar", "restartPolicyRules: []").replace("web", "web\n  creationTimestamp: 2025-01-01")
    claim = "kind: PersistentVolumeClaim\nmetadata: {name: c}\nspec: {resources: {limits: {storage: 1Gi}}}\n---\n"
    assert told(NODE + claim + pod) == []


def test_an_event_whose_kind_is_no_text_is_left_out():
    assert told(NODE + "type: ADDED\nobject: {kind: [Pod]}\n")[-1].startswith("Ignored")


@pytest.mark.parametrize(
    ("text", "right", "wrong", "line", "ending"),
    [
        (POD, "256Mi", "256m", 11, "requests[memory]: 256m is 0.256 bytes; did you mean 256Mi?"),
        (POD, "256Mi", "256", 11, "requests[memory]: 256 is 256 bytes; did you mean 256Mi?"),
        (POD, "500m", "500", 10, "requests[cpu]: 500 is a very large number of cores; did you mean 500m?"),
        (POD, "500m", "500Mi", 10, "requests[cpu]: 500Mi is a very large number of cores; did you mean 500m?"),
        (POD, "resources", "resource", 8, "[1].resource: is not a field, so it is ignored; did you mean resources?"),
        (POD, "requests", "request", 9, "did you mean requests?"),
        (POD, "      requests:\n", "", 9, "resources.cpu: is ignored here; it belongs under requests, limits or"),
        (POD, "spec:\n", "spec:\n  nodeselector: {a: b}\n", 5, "did you mean nodeSelector?"),
        (POD, "spec:\n", "spec:\n  nodeAffinity: {}\n", 5, "spec.nodeAffinity: is ignored here; it belongs under"),
        (POD, "spec:\n", "labels: {a: b}\nspec:\n", 4, "labels: is ignored here; it belongs under metadata"),
        (POD, "spec:\n", "\xa0\xa0namespace: team\nspec:\n", 4, "look for no-break spaces"),
        (POD, "name: sidecar", "tolerations: []", 6, "it belongs in a pod's spec"),
        (DEPLOYMENT, "replicas", "replica", 4, "spec.replica: is not a field, so it is ignored; did you mean replicas"),
        (DEPLOYMENT, "limits", "limit", 13, "spec.template.spec.containers[0].resources.limit: is not a field"),
        (DEPLOYMENT, "replicas: 3", "nodeSelector: {a: b}", 4, "it belongs in a pod's spec"),
        (DEPLOYMENT, "matchLabels: {app: web}", "app: web", 6, "a selector's labels go under matchLabels"),
        (DEPLOYMENT, "Deployment", "Deploymnet", 1, "did you mean Deployment?"),
        (NODE, "cpu", "cpus", 3, "status.allocatable[cpus]: is not a known resource; did you mean cpu?"),
        (NODE, "status", "spec", 3, "spec.allocatable: is ignored here; it belongs in a node's status"),
    ],
)
def test_a_likely_mistake_gets_a_warning_with_its_line(text, right, wrong, line, ending):
    warning = told(text.replace(right, wrong))[0]
    assert warning.startswith(f"Warning: <stdin>:{line}: ")
    assert ending in warning


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (NODE + POD.replace("256Mi", "256MB"), "15: Pod web: spec.containers[1].resources.requests[memory]: '256MB'"),
        (POD.replace("  name: web\n", "  labels: {}\n"), "2: Pod: metadata.name: is required"),
        (POD.replace("web", "123"), "3: Pod 123: metadata.name: expected str, got int; put it in quotes"),
        (DEPLOYMENT.replace("cpu: 1", "cpu: x"), "13: Deployment web: spec.template.spec.containers[0].resources."),
        (DEPLOYMENT.replace("replicas: 3", "replicas: x"), "4: Deployment web: spec.replicas: expected int"),
        ("kind: List\nitems:\n- kind: Node\n  metadata:\n    name: A\n", "5: Node A: metadata.name: "),
        (json.dumps([{"kind": "Node", "metadata": {"name": "A"}}], indent="\t"), "5: Node A: metadata.name: "),
        ("type: ADDED\nobject:\n  kind: Node\n  metadata: {name: A}\n", "4: Node A: object.metadata.name: "),
        ('\n{"kind": "Job", "metadata": {"name": "\\ud800"}}', "2: not valid Unicode"),
        ("object: {kind: Pod}\ntype: ADD\n", "2: type: 'ADD' is not one of ADDED, MODIFIED, DELETED"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_field_once(text, start):
    (error,) = [line for line in told(text, status=2) if not line.startswith("Warning")]
    assert error.startswith(f"Error: <stdin>:{start}")


def test_a_line_is_found_far_into_a_file():
    assert told("# padding\n" * 20_000 + POD.replace("256Mi", "1x"), status=2)[0].startswith("Error: <stdin>:20011: ")


def test_all_invalid_objects_are_listed_up_to_a_limit():
    errors = told("---\n".join(POD.replace("web", f"Web{n}") for n in range(25)), status=2)
    assert (len(errors), errors[-1]) == (21, "and 5 more")


def test_unrelated_kinds_are_named_and_left_out():
    others = "kind: ConfigMap\n---\nkind: ConfigMap\n---\napiVersion: longhorn.io/v1beta2\nkind: Node\n---\n"
    assert told(NODE + others + POD) == ["Ignored, since asched does not place or read them: 2 ConfigMap, 1 Node"]


def test_input_without_a_manifest_is_refused():
    assert told("# nothing\n---\n", status=2) == ["Error: <stdin>: holds no manifest"]
    assert told("kind: List\nitems: []", status=2) == ["Error: no manifests in -"]


def test_an_empty_file_does_not_pass_a_check_for_pending_pods():
    result = asched("simulate", "-f", "-", "-f", os.devnull, "--fail-on-pending", input=NODE, status=2)
    assert result.stderr == f"Error: {os.devnull}: holds no manifest\n"


def test_an_object_given_twice_gets_a_warning_only_if_it_differs():
    assert told(NODE + NODE) == []
    assert told(NODE + NODE.replace("4", "8")) == [
        "Warning: <stdin>:5: Node a: differs from the one at <stdin>:1, and updates it"
    ]


def test_a_written_workload_whose_pods_exist_gets_a_warning():
    running = POD.replace("  name: web\n", "  name: web-1\n  ownerReferences: [{kind: Deployment, name: web}]\n")
    assert told(f"{DEPLOYMENT.replace('3', '1')}---\n{NODE}{running}") == [
        "Warning: <stdin>:1: Deployment web: the input already holds its pods, which stay as they are"
    ]
