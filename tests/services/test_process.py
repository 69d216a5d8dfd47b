"""What every service does as a process: starting, logging in, reporting and stopping."""

import json
import os
import signal
import socket

import nkeys
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.manifests import node, pod
from tests.support.nats import Server, certificate
from tests.support.services import SERVICES

pytestmark = pytest.mark.server

SECRET = "hunter2"


@pytest.mark.parametrize(
    "order", [SERVICES, SERVICES[::-1], ("queue", "binder", "intake", "worker", "nodes")], ids=" ".join
)
def test_services_come_up_in_any_order(deploy, order):
    deployment = deploy()
    for service in order:
        deployment.start(service)
        deployment.wait_until_ready()
        deployment.outside.send(node("a"), pod(f"after-{service}"))
    assert [deployment.outside.node_of(f"after-{service}") for service in order] == ["a"] * 5


def test_services_wait_for_nats_and_are_ready_only_while_it_is_there(deploy, nats_server):
    nats_server.stop()
    deployment = deploy(server=nats_server)
    processes = [deployment.start(service) for service in SERVICES]
    deployment.wait("each to wait", lambda: all(each.logged("cannot reach NATS") for each in processes))
    assert [(each.get("/healthz"), each.ready) for each in processes] == [("ok\n", False)] * 5

    nats_server.start()
    deployment.wait_until_ready()
    deployment.outside.send(node("a"), pod("web"))
    assert deployment.outside.node_of("web") == "a"

    nats_server.kill()
    deployment.wait("none to be ready", lambda: not any(each.ready for each in processes))
    assert [each.stop() for each in processes] == [0] * 5


def test_each_service_serves_metrics_logs_json_and_stops_cleanly(deployment, outside):
    outside.send(node("a"), pod("web"), pod("big", cpu="100"))
    outside.node_of("web")
    for service, name, label, value in [
        ("intake", "asched_inbox_records_total", "", 2),
        ("nodes", "asched_inbox_records_total", "", 1),
        ("queue", "scheduler_pending_pods", 'queue="unschedulable"', 1),
        ("queue", "asched_workers", "", 1),
        ("worker", "scheduler_schedule_attempts_total", 'profile="default-scheduler",result="scheduled"', 1),
        ("binder", "asched_bindings_total", "", 1),
        ("binder", "scheduler_pod_scheduling_sli_duration_seconds_count", "", 1),
    ]:
        deployment.wait(name, lambda of=(service, name, label), value=value: deployment.metric(*of) == value)
    [worker] = [each for each in deployment.running() if each.service == "worker"]
    assert 'attempts_total{profile="default-scheduler",result="error"} 0.0' in worker.get("/metrics")
    for process in deployment.running():
        assert "asched_active" in [family.name for family in text_string_to_metric_families(process.get("/metrics"))]
        assert (process.get("/healthz"), process.get("/readyz"), process.get("/other")) == ("ok\n", "ok\n", None)
        assert process.stop() == 0
        records = [json.loads(line) for line in process.log.splitlines()]
        assert {(each["level"], each["service"]) for each in records} == {("info", process.service)}
        assert all(each["timestamp"] for each in records)
        assert records[-1]["event"] == "Stopped"


def test_a_new_interpreter_reads_its_options_from_the_environment_and_stops_on_sigint(deploy):
    deployment = deploy()
    process = deployment.start("intake", environment={"ASCHED_LOG_FORMAT": "text"}, fresh=True)
    deployment.wait("its log", lambda: "service='intake' event='Active'" in process.log)
    assert process.stop(signal.SIGINT) == 0


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"jetstream": False}, "no JetStream"),
        ({"storage": "10MB"}, "too little storage"),
        ({"config": "max_payload: 64KB"}, "max_payload of 65,536"),
    ],
    ids=["no JetStream", "little storage", "small messages"],
)
def test_a_server_that_cannot_serve_is_named(deploy, server, cause):
    with Server(**server) as running:
        assert cause in deploy(server=running).start("intake").cause_of_end()


def test_a_metrics_port_that_is_taken_is_named(deploy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert (
            f"cannot serve metrics at 127.0.0.1:{port}"
            in deploy().start("queue", "--metrics-port", port).cause_of_end()
        )


@pytest.mark.parametrize(
    ("authorization", "options", "variable"),
    [
        (f"user: ann, password: {SECRET}", ["--user", "ann"], "ASCHED_PASSWORD"),
        (f"token: {SECRET}", [], "ASCHED_TOKEN"),
    ],
    ids=["password", "token"],
)
def test_a_login_reaches_nats_and_its_secret_reaches_nothing_else(deploy, authorization, options, variable):
    with Server(f"authorization {{ {authorization} }}") as server:
        deployment = deploy("--log-level", "debug", server=server)
        login = f"ann:{SECRET}" if options else SECRET
        admitted = [deployment.start(service, *options, environment={variable: SECRET}) for service in SERVICES]
        admitted.append(deployment.start("worker", "--nats", server.url.replace("//", f"//{login}@")))
        deployment.wait_until_ready()
        exported = [process.get("/metrics") for process in admitted]
        refused = deployment.start("intake", *options, environment={variable: f"{SECRET}x"})
        assert "refused the credentials" in refused.cause_of_end()
        server.kill()
        deployment.wait("each to log the loss", lambda: all(each.logged("Reconnecting") for each in admitted))
        assert SECRET not in "".join(exported + [process.log for process in deployment.processes])


def test_a_credentials_file_and_tls_options_reach_nats(deploy, tmp_path):
    (cert, key), (own, own_key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    user, seed = (
        nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), nkeys.PREFIX_BYTE_USER))),
        tmp_path / "seed",
    )
    seed.write_bytes(user.seed)
    config = f"""
        tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{own}", verify: true }}
        authorization {{ users: [{{ nkey: {user.public_key.decode()} }}] }}
    """
    ca, client, login = ["--tls-ca", cert], ["--tls-cert", own, "--tls-key", own_key], ["--credentials", seed]
    with Server(config) as server:
        deployment = deploy("--log-level", "debug", server=server)
        assert "not trusted" in deployment.start("binder", *client, *login).cause_of_end()
        assert "client certificate" in deployment.start("binder", *ca, *login).cause_of_end()
        assert "refused the credentials" in deployment.start("binder", *ca, *client).cause_of_end()
        deployment.start("binder", *ca, *client, *login)
        binder = deployment.active("binder")
        assert user.seed.decode() not in binder.log + binder.get("/metrics")
