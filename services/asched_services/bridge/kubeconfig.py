"""Reads one context of a kubeconfig as kubectl would, and refuses by name what the bridge would do otherwise.

The library that logs in passes over several fields, so it is given only what has been checked here.
"""

import base64
import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import yaml
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
from msgspec import Struct, field

Entry = dict[str, Any]
Headers = tuple[tuple[str, str], ...]

_PROOFS = ("token", "tokenFile", "username", "exec", "auth-provider")
_CERTIFICATES = ("client-certificate", "client-certificate-data")
_AUTHORITIES = ("certificate-authority", "certificate-authority-data")
_PROVIDERS = ("gcp", "oidc")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class _Impersonation(Struct, rename="kebab"):
    user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class Selection(Struct, frozen=True):
    """A context's cluster and user, without their empty fields."""

    context: str
    cluster: Entry
    user: Entry
    folder: Path

    def impersonation(self) -> Headers:
        try:
            wanted = msgspec.convert(self.user, _Impersonation)
        except msgspec.ValidationError as error:
            raise ConfigException(f"its user is not valid: {error}") from None
        headers = [("Impersonate-Uid", wanted.as_uid)] if wanted.as_uid else []
        headers += [("Impersonate-Group", group) for group in wanted.as_groups]
        for key, values in wanted.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
        if headers and not wanted.user:
            raise ConfigException("as-uid, as-groups and as-user-extra need `as`")
        if not all(value.isprintable() for value in (wanted.user, *(value for _, value in headers))):
            raise ConfigException("as, as-uid, as-groups or as-user-extra has a control character")
        return (("Impersonate-User", wanted.user), *headers) if wanted.user else ()

    def loader(self) -> KubeConfigLoader:
        user = self.user if self.cluster["server"].startswith("https:") else {}  # No secret travels in the clear.
        if "exec" in user:
            user = user | {"exec": self._plugin()}
        config = {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": self.cluster}],
            "users": [{"name": "only", "user": user}],
        }
        # A copy, because the library writes refreshed tokens into it.
        return KubeConfigLoader(msgspec.to_builtins(config), config_base_path=str(self.folder))

    def _plugin(self) -> Entry:
        plugin = dict(self.user["exec"])
        if "/" in plugin["command"]:
            plugin["command"] = str(self.folder / plugin["command"])
        if plugin.get("provideClusterInfo"):  # The library sets this variable itself, without the cluster.
            spec = {"interactive": False, "cluster": self._cluster_info()}
            info = json.dumps({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec})
            arguments = [f"KUBERNETES_EXEC_INFO={info}", plugin["command"], *(plugin.get("args") or ())]
            plugin |= {"command": "env", "args": arguments}
        return plugin

    def _cluster_info(self) -> Entry:
        info = dict(self.cluster)
        if authority := info.pop("certificate-authority", None):
            encoded = base64.b64encode((self.folder / authority).read_bytes()).decode()
            info.setdefault("certificate-authority-data", encoded)
        for each in info.pop("extensions", ()):
            if each["name"] == _PLUGIN_EXTENSION:
                info["config"] = each["extension"]
        return info


def select(path: Path, context: str | None) -> Selection:
    """Without `context`, the current one."""
    config = yaml.safe_load(path.read_bytes())
    if not (context := context or config.get("current-context")):
        raise ConfigException("it has no current-context")
    names = _entry(config, "context", context)
    cluster = _entry(config, "cluster", names.get("cluster", ""))
    user = _entry(config, "user", names["user"]) if "user" in names else {}
    _check_cluster(cluster)
    _check_user(user)
    return Selection(context, cluster, user, path.absolute().parent)


def _entry(config: Entry, kind: str, name: str) -> Entry:
    found = [each.get(kind) or {} for each in config.get(f"{kind}s") or () if each["name"] == name]
    if len(found) != 1:
        raise ConfigException(f"it has {len(found) or 'no'} {kind}s named {name!a}")
    return {key: value for key, value in found[0].items() if value not in (None, "", [], {})}


def _check_cluster(cluster: Entry) -> None:
    if "server" not in cluster:  # The library would send the token to localhost.
        raise ConfigException("its cluster names no server")
    for name in ("server", "proxy-url"):
        if name in cluster and not cluster[name].startswith(("https://", "http://")):
            raise ConfigException(f"{name} must begin with https:// or http://")
    if not isinstance(insecure := cluster.get("insecure-skip-tls-verify", False), bool):
        raise ConfigException("insecure-skip-tls-verify must be true or false, without quotes")
    if insecure and (authorities := _present(cluster, _AUTHORITIES)):
        raise ConfigException(f"its cluster has both insecure-skip-tls-verify and {authorities[0]}: keep one")


def _check_user(user: Entry) -> None:
    # Given two of these, kubectl and the library would not always choose the same one.
    proofs = _present(user, _PROOFS + _CERTIFICATES if "exec" in user else _PROOFS)
    if len(proofs) > 1:
        raise ConfigException(f"its user has both {proofs[0]} and {proofs[1]}: keep one")
    if "auth-provider" in user and (provider := user["auth-provider"].get("name")) not in _PROVIDERS:
        raise ConfigException(f"the auth-provider {provider!a} is not supported: use an exec plugin")
    if ("username" in user) != ("password" in user):
        raise ConfigException("its user needs both username and password, or neither")


def _present(entry: Entry, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in entry]
