"""The dashboard's process, without a browser."""

import socket
from base64 import b64encode

import pytest

from asched_services.dashboard.web import is_welcome
from asched_services.runtime.settings import DashboardSettings
from benchmarks.wire import Wire
from tests.dashboard.site import Site
from tests.support.manifests import GPU, node, pod
from tests.support.nats import Server
from tests.support.services import QUICK, Deployment

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def site():
    with Server() as server, Deployment(server, config=QUICK) as deployment:
        site = Site(deployment, "--dashboard-allow-host", "Proxy.test")
        outside = deployment.start_all(workers=2).outside
        outside.send(node("a", zone="west", resources={GPU: 2}), node("b", unschedulable=True))
        payload = {"annotations": {"asched.io/payload": "for-the-node"}}
        outside.send(pod("web", cpu="1500m", memory="1Gi", metadata=payload), pod("huge", cpu="64", metadata=payload))
        outside.node_of("web")
        outside.event("huge")
        yield site


def test_the_heat_map_gets_each_nodes_requests_and_room(site):
    resources = {"cpu": [1500, 4000, "1.5/4"], "memory": [2**30, 2**33, "1Gi/8Gi"], "pods": [1, 110, "1/110"]}
    resources[GPU] = [0, 2, "0/2"]
    a, b = site.wait("nodes")
    assert a == {"name": "a", "zone": "west", "state": "Ready", "resources": resources}
    assert (b["zone"], b["state"]) == ("", "Ready,SchedulingDisabled")


def test_the_totals_agree_with_the_binders_metrics(site):
    totals = site.wait("overview", lambda answer: len(answer["summary"]["workers"]) == 2)["summary"]["totals"]
    assert totals["work"]["bindings"] == site.deployment.metric("binder", "asched_bindings_total") == 1
    assert sorted(work["bindings"] for work in totals["workers"].values()) == [0, 1]
    assert sum(totals["latency"]["counts"]) == 1


@pytest.mark.parametrize(("resource", "name"), [("node?name=a", "web"), ("pod?name=web", "web"), ("pending", "huge")])
def test_pods_come_without_their_payloads(site, resource, name):
    answer = str(site.wait(resource))
    assert f"default/{name}" in answer
    assert "for-the-node" not in answer


@pytest.mark.parametrize(("query", "total"), [("page=7", 1), ("page=7&search=nobody", 0)])
def test_a_page_past_the_end_gives_the_last(site, query, total):
    answer = site.wait(f"pending?{query}")
    assert (answer["page"], answer["total"], len(answer["pods"])) == (1, total, total)


@pytest.mark.parametrize(
    ("resource", "status", "cause"),
    [
        ("node", 400, "is required"),
        ("node?name=a.%3E", 400, "lower-case letters"),
        ("node?name=gone", 404, "node gone not found"),
        ("pending?page=0", 400, "whole number"),
        ("pod", 400, "is required"),
        ("pod?name=default/gone", 404, "default/gone"),
    ],
)
def test_a_bad_name_is_answered_with_its_cause(site, resource, status, cause):
    found, answer = site.api(resource)
    assert found == status
    assert cause in answer["cause"]


@pytest.mark.parametrize("path", ["/", "/api/nodes"])
@pytest.mark.parametrize(("host", "status"), [("localhost:9", 200), ("proxy.test", 200), ("other.test", 403)])
def test_a_foreign_host_header_is_refused(site, path, host, status):
    assert site.request(path, Host=host)[0] == status


@pytest.mark.parametrize(
    ("address", "allowed", "header", "welcome"),
    [
        ("127.0.0.1", (), "127.0.0.1:8080", True),
        ("127.0.0.1", (), "LOCALHOST", True),
        ("::1", (), "[::1]:8080", True),
        ("::1", (), "[::1]", True),
        ("::1", (), "other.test", False),
        ("127.0.0.1", (), "", False),
        ("127.0.0.1", (), "other.test:8080", False),
        ("127.0.0.1", (), "localhost.other.test", False),
        ("127.0.0.1", (), "127.0.0.1.other.test:8080", False),
        ("0.0.0.0", (), "other.test", True),
        ("0.0.0.0", ("localhost",), "other.test", False),
        ("0.0.0.0", ("localhost",), "127.0.0.1:8080", True),
    ],
)
def test_host_headers_are_checked_on_loopback_or_when_names_are_given(address, allowed, header, welcome):
    assert is_welcome(header, DashboardSettings(address, 8080, allowed), [address]) == welcome


def test_another_sites_page_gets_no_query_made(site):
    assert site.request("/api/nodes", **{"Sec-Fetch-Site": "cross-site"})[0] == 403


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_it_is_read_only(site, method):
    assert site.request("/api/node?name=a", method)[0] == 405


@pytest.mark.parametrize(("path", "status"), [("/", 200), ("/app.js", 200), ("/api/node", 400), ("/../web.py", 404)])
def test_every_response_has_the_policy(site, path, status):
    found, headers, _ = site.request(path)
    assert found == status
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
    assert headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(("path", "ending"), [("/", "/html"), ("/app.js", "/javascript"), ("/style.css", "/css")])
def test_a_file_has_the_type_that_a_browser_demands(site, path, ending):
    assert site.request(path)[1]["Content-Type"].endswith(ending)


def test_it_asks_nothing_until_a_browser_does(site):
    """Under a prefix of its own, since the other dashboard has been looked at and goes on sampling."""
    server = site.deployment.server
    with Deployment(server) as deployment, Wire(server.port, f"{deployment.prefix}.query.>", timeout_s=60) as wire:
        other = Site(deployment)
        deployment.start("queue")
        deployment.wait_until_ready()
        other.wait("pending")
        assert next(wire.messages())[0].decode() == f"{deployment.prefix}.query.pods"
        assert other.process.stop() == 0


def test_it_serves_before_nats_is_there_and_creates_nothing(nats_server):
    nats_server.stop()
    with Deployment(nats_server) as deployment:
        site = Site(deployment)
        assert site.url.startswith("http://127.0.0.1:")
        assert site.request("/")[0] == 200
        assert site.request("/", Host="other.test")[0] == 403
        assert site.api("overview")[1]["title"] == "NATS is away"
        assert (site.process.get("/healthz"), site.process.ready, site.process.active) == ("ok\n", False, True)
        nats_server.start()
        deployment.wait_until_ready()
        assert deployment.outside.request("$JS.API.INFO")["streams"] == 0
        nats_server.stop()
        deployment.wait("it to be no longer ready", lambda: not site.process.ready)
        assert site.process.stop() == 0


def test_a_port_that_is_taken_is_named(nats_server):
    with socket.create_server(("127.0.0.1", 0)) as taken, Deployment(nats_server) as deployment:
        port = taken.getsockname()[1]
        process = deployment.start("dashboard", "--dashboard-port", port)
        assert process.wait_for_end() == 1
        assert process.logged(f"cannot listen on 127.0.0.1:{port}: Address already in use")


def test_a_refused_login_ends_it():
    with Server("authorization { token: right }") as server, Deployment(server) as deployment:
        process = deployment.start("dashboard", "--dashboard-port", 0)
        assert process.wait_for_end() == 1
        assert "authorization" in process.logged("Stopping")[0]["event"].lower()


def test_a_password_is_demanded_of_every_request(site):
    guarded = Site(site.deployment, "--dashboard-password", "sésame:1")

    def status(path, login):
        return guarded.request(path, Authorization=f"Basic {b64encode(login.encode()).decode()}")[0]

    assert [guarded.request(path)[0] for path in ("/", "/api/overview")] == [401, 401]
    assert [status("/", login) for login in ("me:wrong", "sésame", "me:sésame:1")] == [401, 401, 200]
