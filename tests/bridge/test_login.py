import json
import sys

import pytest
from click.testing import CliRunner

from asched_services.bridge.credentials import Credentials, CredentialsError
from asched_services.cli import main

SECRET, SERVER = "hunter2", "https://127.0.0.1"
FAILING = {"apiVersion": "v1", "command": sys.executable, "args": ["-S", "-c", "import sys; sys.exit('log in again')"]}
ECHOING = f"""#!{sys.executable} -S
import json, os
info = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
cluster = info["spec"]["cluster"]
print(json.dumps(info | dict(status=dict(token=cluster["config"]["audience"] + "@" + cluster["server"]))))
"""


def kubeconfig(user, **cluster):
    return json.dumps({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    })  # fmt: skip


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a valid kubeconfig"),
        (f"token: {SECRET}: [", "not valid YAML"),
        (f"token: {SECRET}", "no current-context"),
        (kubeconfig({"token": SECRET}, extensions=[]), "names no server"),
        (kubeconfig({"token": SECRET}, server=SERVER).replace('"user": "u"', '"user": "x"'), "no users named 'x'"),
        (kubeconfig({"tokenFile": "absent"}, server="https://127.0.0.1"), "No such file"),
        (kubeconfig({"exec": FAILING}, server="https://127.0.0.1"), "log in again"),
    ],
    ids=["empty", "no YAML", "no context", "no server", "no user", "no token file", "failing plugin"],
)
async def test_a_bad_kubeconfig_names_the_cause_and_quotes_no_secret(tmp_path, caplog, text, cause):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=cause) as caught:
        await Credentials(str(path)).load()
    assert SECRET not in str(caught.value) + caplog.text


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"as-groups": ["viewers"]}, {}, "need `as`"),
        ({"as": "ann", "as-groups": "viewers"}, {}, "as-groups"),
        ({"as": "ann\nX: y"}, {}, "control character"),
        ({"auth-provider": {"name": "azure"}}, {}, "auth-provider 'azure'"),
        ({"token": SECRET, "exec": FAILING}, {}, "both token and exec"),
        ({"token": SECRET, "tokenFile": "token"}, {}, "both token and tokenFile"),
        ({"client-certificate": "cert", "exec": FAILING}, {}, "both exec and client-certificate"),
        ({"password": SECRET}, {}, "username and password"),
        ({}, {"server": "127.0.0.1:6443"}, "server must begin"),
        ({}, {"proxy-url": "socks5://127.0.0.1:1080"}, "proxy-url must begin"),
        ({}, {"insecure-skip-tls-verify": "false"}, "true or false"),
        ({}, {"insecure-skip-tls-verify": True, "certificate-authority": "ca"}, "and certificate-authority"),
    ],
)
async def test_what_kubectl_would_do_otherwise_is_refused_by_name(tmp_path, user, cluster, cause):
    (path := tmp_path / "config").write_text(kubeconfig(user, **{"server": SERVER} | cluster))
    with pytest.raises(CredentialsError, match=cause) as caught:
        await Credentials(str(path)).load()
    assert SECRET not in str(caught.value)


@pytest.mark.anyio
async def test_no_token_is_sent_without_tls(tmp_path):
    (path := tmp_path / "config").write_text(kubeconfig({"token": SECRET, "as": "ann"}, server="http://127.0.0.1"))
    assert (await Credentials(str(path)).load()).headers == (("Impersonate-User", "ann"),)


@pytest.mark.anyio
async def test_a_plugin_is_found_beside_the_file_and_told_of_the_cluster(tmp_path):
    (script := tmp_path / "plugin").write_text(ECHOING)
    script.chmod(0o700)
    user = {"exec": {"apiVersion": "v1", "command": "./plugin", "args": None, "provideClusterInfo": True}}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}]
    (path := tmp_path / "config").write_text(kubeconfig(user, server=SERVER, extensions=extensions))
    assert (await Credentials(str(path)).load()).headers == (("Authorization", f"Bearer shop@{SERVER}"),)


@pytest.mark.anyio
async def test_an_edit_changes_the_user_of_a_running_bridge_but_never_its_cluster(tmp_path):
    (path := tmp_path / "config").write_text(kubeconfig({}, server=SERVER))
    await (credentials := Credentials(str(path))).load()
    path.write_text(json.dumps(json.loads(kubeconfig({"as": "ann"}, server=SERVER)) | {"current-context": "other"}))
    assert (await credentials.load()).headers == (("Impersonate-User", "ann"),)
    path.write_text(kubeconfig({}, server=f"{SERVER}:1"))
    with pytest.raises(CredentialsError, match="server has changed"):
        await credentials.load(afresh=True)


def test_outside_a_pod_the_bridge_asks_for_a_kubeconfig():
    unset = dict.fromkeys(["KUBERNETES_SERVICE_HOST", "ASCHED_KUBECONFIG"])
    result = CliRunner().invoke(main, ["run", "bridge"], env=unset)
    assert (result.exit_code, "needs --kubeconfig" in result.stderr) == (2, True)
