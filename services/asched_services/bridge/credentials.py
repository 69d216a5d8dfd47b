"""Where the API server is and how to prove who we are: from a kubeconfig, or else from the pod's ServiceAccount."""

import logging
import ssl
from pathlib import Path
from typing import NamedTuple

import anyio
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from asched_services.bridge.kubeconfig import Headers, Selection, select

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PLUGIN_TIMEOUT_S = 60

logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # It logs what it raises, secrets included.


class CredentialsError(OSError):
    """The credentials cannot be loaded."""


class Login(NamedTuple):
    server: str
    headers: Headers
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None


class Credentials:
    def __init__(self, kubeconfig: str | None, service_account: Path = SERVICE_ACCOUNT) -> None:
        self._kubeconfig = kubeconfig
        self._service_account = service_account
        self._selection: Selection | None = None
        self._loader: KubeConfigLoader | None = None
        self._tls: tuple[object, ssl.SSLContext] | None = None

    async def load(self, *, afresh: bool = False) -> Login:
        """Reads token and certificate files again. An exec plugin's token serves until it expires, unless `afresh`."""
        try:
            with anyio.fail_after(_PLUGIN_TIMEOUT_S):
                found = await self._configuration(afresh)
            token = found.api_key.get("BearerToken", "").strip()
            headers: Headers = (("Authorization", token),) if token else ()
            headers += self._selection.impersonation() if self._selection else ()
            return Login(str(found.host), headers, self._tls_for(found), found.tls_server_name, found.proxy)
        except Exception as error:  # The library lets through whatever a malformed file causes.
            source = f"from {self._kubeconfig}" if self._kubeconfig else "in a cluster, and --kubeconfig is not given"
            raise CredentialsError(f"no credentials {source}: {_describe(error)}") from None

    async def _configuration(self, afresh: bool) -> Configuration:
        found = Configuration()
        if self._kubeconfig is None:
            token, authority = (str(self._service_account / name) for name in ("token", "ca.crt"))
            load_incluster_config(found, try_refresh_token=False, token_filename=token, cert_filename=authority)
        else:
            await self._loader_for(Path(self._kubeconfig).expanduser(), afresh).load_and_set(found)
        return found

    def _loader_for(self, path: Path, afresh: bool) -> KubeConfigLoader:
        """The first context and server stay: `kubectl config use-context` must not move a running bridge."""
        old = self._selection
        new = select(path, old.context if old else None)
        if old and new.cluster["server"] != old.cluster["server"]:
            raise ConfigException("its server has changed: restart the bridge to use the new one")
        if afresh or self._loader is None or new != old:
            self._selection = new
            self._loader = new.loader()
        return self._loader

    def _tls_for(self, found: Configuration) -> ssl.SSLContext:
        """The same context while the files are the same, since a new one means new connections."""
        files = found.ssl_ca_cert, found.cert_file, found.key_file
        contents = found.verify_ssl, [file and Path(file).read_bytes() for file in files]
        if self._tls is None or self._tls[0] != contents:
            # Not the default context: from Python 3.13 it refuses authorities that many clusters have.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if not found.verify_ssl:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            elif found.ssl_ca_cert:
                context.load_verify_locations(found.ssl_ca_cert)
            else:
                context.load_default_certs()
            if found.cert_file:
                context.load_cert_chain(found.cert_file, found.key_file)
            self._tls = contents, context
        return self._tls[1]


def _describe(error: Exception) -> str:
    """The cause, without the file's secrets. YAML's errors quote the file, as does the library's for a missing key."""
    if isinstance(error, TimeoutError):
        return f"the exec plugin did not end in {_PLUGIN_TIMEOUT_S} s"
    if isinstance(error, ConfigException | OSError):
        text = str(error)
        return text.partition(" in ")[0] if text.startswith("Invalid kube-config file") else text
    return "it is not valid YAML" if isinstance(error, yaml.YAMLError) else "it is not a valid kubeconfig"
