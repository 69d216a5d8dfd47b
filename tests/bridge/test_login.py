import json
import sys

import pytest
from click.testing import CliRunner

from asched_services.bridge.credentials import Credentials, CredentialsError
from asched_services.cli import main

SECRET = "hunter2"
FAILING = {"apiVersion": "v1", "command": sys.executable, "args": ["-S", "-c", "import sys; sys.exit('log in again')"]}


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
        (f"token: {SECRET}", "Expected key current-context"),
        (kubeconfig({"token": SECRET}, extensions=[]), "names no server"),
        (kubeconfig({"token": SECRET, "exec": None}, server="https://127.0.0.1"), "Expected key exec"),
        (kubeconfig({"tokenFile": "absent"}, server="https://127.0.0.1"), "No such file"),
        (kubeconfig({"exec": FAILING}, server="https://127.0.0.1"), "log in again"),
    ],
    ids=["empty", "no YAML", "no context", "no server", "null plugin", "no token file", "failing plugin"],
)
async def test_a_bad_kubeconfig_names_the_cause_and_quotes_no_secret(tmp_path, caplog, text, cause):
    (path := tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=cause) as caught:
        await Credentials(str(path)).load()
    assert SECRET not in str(caught.value) + caplog.text


def test_outside_a_pod_the_bridge_asks_for_a_kubeconfig():
    unset = dict.fromkeys(["KUBERNETES_SERVICE_HOST", "ASCHED_KUBECONFIG"])
    result = CliRunner().invoke(main, ["run", "bridge"], env=unset)
    assert (result.exit_code, "needs --kubeconfig" in result.stderr) == (2, True)
