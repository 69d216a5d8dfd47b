"""`apply`, `delete`, `get`, `watch` and `status`, against real services."""

import json
import signal
import subprocess
import sys

import pytest
import yaml

from tests.support.commands import asched, saved
from tests.support.manifests import GPU, container, manifest, node, pod, taint
from tests.support.nats import free_ports
from tests.support.services import PATIENCE_S, QUICK, Deployment

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def shared(server, tmp_path_factory):
    """Two nodes, and in the namespace `shop` two bound pods and a pending one. Other tests use other namespaces."""
    fleet = [
        pod("web", namespace="shop", cpu="1500m", memory="1Gi", labels={"app": "web"}),
        pod("huge", namespace="shop", cpu="64", labels={"app": "db"}),
        pod("static", namespace="shop", node="gpu", resources={GPU: 1}),
        node("plain"),
        node("gpu", resources={GPU: 2}, taints=[taint("gpu")], unschedulable=True),
    ]
    with Deployment(server, config=QUICK, patient=True) as deployment:
        deployment.start_all().lengthen_leases()  # `status` names the workers that are heard, and the leases' holders.
        file = saved(tmp_path_factory.mktemp("fleet") / "fleet.yaml", *fleet)
        deployment.applied = asched("apply", "-f", file, "--wait", *options(deployment)).stdout
        yield deployment


def options(deployment):
    return [*deployment.connection_options, "--timeout", PATIENCE_S]


@pytest.fixture
def run(shared):
    yield lambda *args, **more: asched(*args, *options(shared), **more)
    shared.print_logs()


def cells(text, columns=None):
    return [line.split()[:columns] for line in text.splitlines()]


def workload(kind, name, namespace, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container()]}}
    spec |= {"selector": {"matchLabels": {"app": name}}, "template": template}
    return manifest(kind, name, namespace=namespace, spec=spec) | {"apiVersion": "apps/v1"}


def test_apply_waits_for_each_outcome_though_the_nodes_come_last_in_the_file(shared):
    lines = shared.applied.splitlines()
    assert (lines[0], lines[-1]) == ("Applied 3 Pod, 2 Node.", "2 bound, 1 pending.")
    assert cells(shared.applied, 3)[2:5] == [
        ["shop/web", "bound", "plain"],
        ["shop/huge", "pending", "Unschedulable:"],
        ["shop/static", "bound", "gpu"],
    ]
    assert "0/2 nodes are available" in lines[3]


def test_a_job_that_joins_a_gang_is_applied_and_deleted_with_its_group_and_queue(run, tmp_path):
    job = workload("Job", "train", "ml", parallelism=2) | {"apiVersion": "batch/v1"}
    job["spec"]["template"]["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = "train"
    group = manifest("PodGroup", "train", spec={"minMember": 2}) | {"apiVersion": "scheduling.x-k8s.io/v1alpha1"}
    queue = manifest("Queue", "ml", spec={"namespaces": ["ml"]}) | {"apiVersion": "asched.io/v1"}
    file = saved(tmp_path / "in.yaml", job, group, queue)
    assert run("apply", "-f", file, "-n", "ml", "--wait").stdout.endswith("\n2 bound.\n")
    assert "2 Pod, 1 PodGroup, 1 Queue" in run("delete", "-f", file, "-n", "ml").stdout


def test_workloads_expand_over_live_nodes_and_are_deleted_by_the_same_file(run, tmp_path):
    workloads = workload("DaemonSet", "agent", "ops"), workload("Deployment", "api", "ops", replicas=20)
    file = saved(tmp_path / "in.yaml", *workloads)
    assert run("apply", "-f", file, "--wait").stdout.endswith("\n21 bound.\n")  # The GPU node's taint keeps one off.
    assert run("get", "pods", "-n", "ops", "-l", "app=agent", "-o", "name").stdout.endswith("-plain\n")
    assert run("delete", "-f", file, "--wait").stdout.count("deleted from plain") == 21
    assert run("get", "pods", "-n", "ops").stderr == "No pods found in namespace ops.\n"


def test_apply_names_the_pods_that_fewer_replicas_leave_behind(run):
    three, one = (json.dumps(workload("StatefulSet", "db", "scaled", replicas=count)) for count in (3, 1))
    assert run("apply", "-f", "-", input=three).stderr == ""
    warning = run("apply", "-f", "-", input=one).stderr.splitlines()[0]
    run("delete", "-f", "-", input=three)
    assert (
        warning == "Warning: StatefulSet db: leaves behind 2 pods that it no longer asks for: scaled/db-1, scaled/db-2"
    )


def test_apply_admits_pods_and_generates_a_new_name_each_time(run):
    limits = manifest(
        "LimitRange", "l", namespace="named", spec={"limits": [{"type": "Container", "max": {"cpu": 99}}]}
    )
    unnamed = pod(None, namespace="named", metadata={"generateName": "run-"})
    said = [run("apply", "-f", "-", input=json.dumps([limits, unnamed])).stdout for _ in range(2)]
    pods = json.loads(run("get", "pods", "-n", "named", "-o", "json").stdout)["items"]
    run("delete", "-f", "-", input=json.dumps(pods))
    assert [each["spec"]["resources"]["requests"] for each in pods] == [{"cpu": "99"}] * 2
    assert {text.splitlines()[1] for text in said} == {
        f"Named a Pod named/{each['metadata']['name']}." for each in pods
    }
    too_large = pod("big", namespace="named", cpu=100)
    assert "would refuse it" in run("apply", "-f", "-", input=json.dumps([limits, too_large]), status=2).stderr


def test_delete_needs_only_names_and_says_what_it_did_not_delete(run):
    stale = manifest("Pod", "web", namespace="shop", uid="stale"), manifest("Pod", "nobody")
    result = run("delete", "-f", "-", "--wait", input="\n".join(map(json.dumps, stale)))
    assert cells(result.stdout, 2)[2:] == [["shop/web", "kept:"], ["default/nobody", "not"]]


def test_delete_does_not_warn_of_a_node_given_by_name_alone(run):
    assert run("delete", "-f", "-", input="kind: Node\nmetadata: {name: absent}").stderr == ""


def test_delete_names_the_line_of_a_bad_name(run):
    error = run("delete", "-f", "-", input="kind: Pod\nmetadata:\n  name: A\n", status=2).stderr
    assert ":3: Pod A: metadata.name: 'A' must be" in error


def test_invalid_input_names_its_file_and_field_and_nothing_is_sent(run, tmp_path):
    file = saved(tmp_path / "in.yaml", pod("good", namespace="invalid"), pod("bad", namespace="invalid", cpu="lots"))
    error = run("apply", "-f", file, status=2).stderr
    assert f"{file}:" in error
    assert "Pod bad: spec.containers[0].resources.requests[cpu]: 'lots' is not a quantity" in error
    assert run("get", "pods", "-n", "invalid").stdout == ""


def test_what_only_the_services_reject_is_traced_to_its_file(run, tmp_path):
    images = {f"{index}-{'x' * 900}": 1 for index in range(400)}
    file = saved(tmp_path / "in.yaml", node("fat", images=images), manifest("Namespace", "taken"))
    first, last = run("apply", "-f", file, status=2).stderr.splitlines()
    assert first.startswith(f"Error: {file}:1: Node fat: what placement reads of it has")
    assert last == "asched rejected 1 of 2 and took the rest"


@pytest.mark.parametrize(
    ("args", "columns", "expected"),
    [
        ("pods -n shop", 3, ["NAME STATUS NODE", "huge Unschedulable <none>", "static Running gpu", "web Bound plain"]),
        ("po -A -l app=web", 3, ["NAMESPACE NAME STATUS", "shop web Bound"]),
        ("pod shop/web", 1, ["NAME", "web"]),
        ("pods -n shop --pending -o name", 1, ["pod/huge"]),
        ("pods -A --node gpu -o name", 1, ["pod/static"]),
        ("nodes -l kubernetes.io/hostname!=gpu", 5, ["NAME STATUS PODS CPU MEMORY", "plain Ready 1/110 1.5/4 1Gi/8Gi"]),
        (
            "no gpu -o wide",
            9,
            [
                "NAME STATUS PODS CPU MEMORY OTHER GPUS STRANDED TAINTS",
                "gpu Ready,SchedulingDisabled 1/110 0/4 0/8Gi nvidia.com/gpu=1/2 0,1 0"
                " gpu:NoSchedule,node.kubernetes.io/unschedulable:NoSchedule",
            ],
        ),
    ],
)
def test_get_has_kubectls_habits(run, args, columns, expected):
    assert cells(run("get", *args.split()).stdout, columns) == [line.split() for line in expected]


def test_get_gives_a_v1_list_or_the_one_object_named(run):
    listing = json.loads(run("get", "pods", "-n", "shop", "-o", "json").stdout)
    assert yaml.safe_load(run("get", "pods", "-n", "shop", "-o", "yaml").stdout)["items"] == listing["items"]
    huge, _, web = listing["items"]
    assert (listing["apiVersion"], listing["kind"], web["spec"]["nodeName"]) == ("v1", "List", "plain")
    assert huge["status"]["conditions"][0]["reason"] == "Unschedulable"
    assert json.loads(run("get", "pods", "web", "-n", "shop", "-o", "json").stdout) == web
    assert "Insufficient cpu" in run("get", "pods", "shop/huge", "-o", "wide").stdout


@pytest.mark.parametrize(
    ("args", "status", "error"),
    [
        (["pods", "web"], 1, "pod web not found in namespace default"),
        (["nodes", "-l", "a in b"], 2, "labels: 'a in b' is not a selector"),
        (["pods", "--node", "a.>"], 2, "node: 'a.>' must be"),
    ],
)
def test_get_says_what_is_wrong(run, args, status, error):
    assert run("get", *args, status=status).stderr.startswith(f"Error: {error}")


def test_status_names_the_active_processes_and_why_pods_wait(run, shared):
    text, status = run("status").stdout, json.loads(run("status", "-o", "json").stdout)
    for service in ("intake", "nodes", "queue", "binder"):
        assert f"-{shared.active(service).pid}-" in status["leaders"][service]
        assert [service, status["leaders"][service]] in cells(text)
    assert len(status["leaders"]) == 4  # No controller or bridge runs, and none is missed.
    assert ["worker", *status["workers"]] in cells(text)
    assert "2 total, 2 ready, 1 cordoned" in text
    assert cells(text, 3)[-1] == ["1", "Unschedulable", "shop/huge"]


def test_watch_prints_each_step_as_plain_text_and_ends_quietly(run, shared, tmp_path):
    command = [sys.executable, "-m", "asched_services", "watch", "-n", "seen", "--history", *options(shared)]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        try:
            run("apply", "-f", saved(tmp_path / "in.yaml", pod("job", namespace="seen")), "--wait")
            assert watch.stdout.readline().split()[1:] == ["Bound", "seen/job", "to", "plain"]
            report = manifest("Pod", "job", namespace="seen", status={"phase": "Running", "message": "\x1b[2Jup"})
            shared.outside.store("reports.plain", {"type": "STATUS", "object": report})
            assert watch.stdout.readline().split()[1:] == ["Running", "seen/job", r"\x1b[2Jup"]
            shared.outside.send(pod("bad", namespace="seen", cpu="x"))
            assert watch.stdout.readline().split()[1:3] == ["Rejected", "seen/bad"]
            run("delete", "-f", tmp_path / "in.yaml")
            assert {watch.stdout.readline().split()[1] for _ in range(2)} == {"Evicted", "Deleted"}
            watch.send_signal(signal.SIGINT)
            assert (watch.communicate()[1], watch.returncode) == ("", 0)
        finally:
            watch.kill()


@pytest.mark.parametrize("args", ["get pods", "status", "watch", "apply -f -", "delete -f -"])
@pytest.mark.parametrize("absent", ["NATS", "services"])
def test_one_line_says_what_is_not_there(shared, args, absent):
    url = f"nats://127.0.0.1:{free_ports(1)[0]}" if absent == "NATS" else shared.server.url
    result = asched(
        *args.split(), "--nats", url, "--prefix", "no", "--timeout", 0.2, input=json.dumps(pod("p")), status=1
    )
    [line] = result.stderr.splitlines()
    # On a busy machine, even a server that is there may miss so short a timeout.
    assert f"cannot reach NATS at {url}" in line or (absent == "services" and line.endswith("with the prefix no?"))
