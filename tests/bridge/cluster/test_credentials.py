import json
import shutil
import sys

import anyio
import pytest

from asched_services.bridge.api import ApiServerError, connect
from asched_services.bridge.credentials import Credentials
from asched_services.bridge.throttle import Lane
from tests.bridge.cluster.kubernetes import ACCOUNT, certificate, encoded
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.anyio

PLUGIN = """
import json, pathlib, sys
status = {"token": pathlib.Path(sys.argv[1]).read_text(), "expirationTimestamp": "2999-01-01T00:00:00Z"}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


async def who(api):
    review = await api.send(Lane.READS, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return json.loads(review)["status"]["userInfo"]["username"]


def token_file(kubernetes, token, monkeypatch):
    return Credentials(str(kubernetes.write_kubeconfig(token.with_name("config"), user={"tokenFile": str(token)})))


def exec_plugin(kubernetes, token, monkeypatch):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    user = {"exec": plugin | {"args": ["-c", PLUGIN, str(token)]}}
    return Credentials(str(kubernetes.write_kubeconfig(token.with_name("config"), user=user)))


def in_cluster(kubernetes, token, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kubernetes.port))
    shutil.copy(kubernetes.authority, token.with_name("ca.crt"))
    return Credentials(None, token.parent)


@pytest.mark.parametrize("source", [token_file, exec_plugin, in_cluster])
async def test_a_refused_token_is_replaced_by_the_rotated_one(kubernetes, tmp_path, monkeypatch, source):
    token = tmp_path / "token"
    token.write_text("outdated")
    async with connect(source(kubernetes, token, monkeypatch), qps=50, burst=1) as api:
        token.write_text(kubernetes.account_token + "\n")
        with pytest.raises(ApiServerError, match="HTTP 401"):
            await who(api)
        with anyio.fail_after(PATIENCE_S):
            while True:
                try:
                    assert await who(api) == ACCOUNT
                    break
                except ApiServerError as error:
                    assert error.status == 401


async def test_a_client_certificate_logs_in(kubernetes, tmp_path):
    cert, key = map(encoded, kubernetes.client_certificate)
    path = kubernetes.write_kubeconfig(tmp_path / "c", user={"client-certificate-data": cert, "client-key-data": key})
    async with connect(Credentials(str(path)), qps=50, burst=1) as api:
        assert await who(api) == ACCOUNT


async def test_the_bridge_is_whom_the_kubeconfig_impersonates_and_has_only_their_rights(kubernetes, tmp_path):
    extra = {"example.com/scopes": ["read", "write"]}
    user = {"token": kubernetes.token, "as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    async with connect(Credentials(str(kubernetes.write_kubeconfig(tmp_path / "c", user=user))), 50, 1) as api:
        review = await api.send(Lane.READS, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        with pytest.raises(ApiServerError, match='"ann" cannot watch'):
            await api.watch("/api/v1/pods?watch=true&timeoutSeconds=1", print)
    groups = ["a", "b", "system:authenticated"]
    assert json.loads(review)["status"]["userInfo"] == {"username": "ann", "uid": "7", "groups": groups, "extra": extra}


async def test_a_server_that_the_authority_did_not_sign_gets_no_token(kubernetes, tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes, "authority", certificate(tmp_path, "other", "other")[0])
    async with connect(Credentials(str(kubernetes.write_kubeconfig(tmp_path / "c"))), qps=50, burst=1) as api:
        with pytest.raises(ApiServerError, match="CERTIFICATE_VERIFY_FAILED"):
            await who(api)


def test_a_bridge_without_the_rights_is_not_ready_and_says_which_it_lacks(site, kubernetes, tmp_path):
    kubernetes.kubectl("create", "serviceaccount", "nobody")
    user = {"token": kubernetes.kubectl("create", "token", "nobody").strip()}
    bridge = site.deployment.start("bridge", "--kubeconfig", kubernetes.write_kubeconfig(tmp_path / "c", user=user))
    site.wait("a warning", lambda: bridge.logged('cannot list resource "pods"'))
    assert not bridge.ready
