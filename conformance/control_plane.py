"""A real Kubernetes control plane (etcd, kube-apiserver, kube-scheduler) on loopback."""

import http.client
import json
import re
import secrets
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from conformance.corpus import Json, key
from conformance.processes import Processes, free_port, wait_for

MEMORY = Path("/dev/shm")  # Keeps the disk out of etcd's timing.
IDLE_S = 60  # The API server hangs up on a connection that is idle for 90 s.
CLIENT_LIMITS = {"qps": 50000, "burst": 50000}  # Far above what an API server can serve.


def loopback_tls() -> ssl.SSLContext:
    """The programs make their own certificates, which nothing vouches for."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def collection_url(manifest: Json) -> str:
    kind, namespace, _ = key(manifest)
    root = "/api/v1" if manifest["apiVersion"] == "v1" else f"/apis/{manifest['apiVersion']}"
    plural = re.sub("y$", "ie", kind.lower()) + ("es" if kind.endswith("s") else "s")
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def url(manifest: Json) -> str:
    return f"{collection_url(manifest)}/{manifest['metadata']['name']}"


@contextmanager
def control_plane(programs: Path) -> Iterator["ControlPlane"]:
    """Run a control plane from the folder `programs`, and leave nothing behind."""
    with Processes(MEMORY if MEMORY.is_dir() else None) as processes:
        plane = ControlPlane(programs, processes)
        plane.start()
        yield plane


class ControlPlane:
    """etcd and kube-apiserver, with no controllers and no kubelets: objects stay as written."""

    def __init__(self, programs: Path, processes: Processes) -> None:
        self.programs, self.processes, self.dir = programs, processes, processes.dir
        self.port = free_port()
        self.token = secrets.token_hex(16)
        self.url = f"https://127.0.0.1:{self.port}"
        self.kubeconfig = self.dir / "kubeconfig"
        self._connection: http.client.HTTPSConnection | None = None
        self._used_at = 0.0

    def start(self) -> None:
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._spawn(
            "etcd", f"--data-dir={self.dir}/etcd", f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}", f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
            "--quota-backend-bytes=4294967296",
        )  # fmt: skip
        signing_key = self.dir / "sa.key"
        subprocess.run(["openssl", "genrsa", "-out", signing_key, "2048"], check=True, capture_output=True)
        (self.dir / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        self._spawn(
            "kube-apiserver", f"--etcd-servers={client}", f"--cert-dir={self.dir}/certs",
            "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-account-issuer=https://127.0.0.1", f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC", "--enable-priority-and-fairness=false",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,"
            "DefaultTolerationSeconds,StorageObjectInUseProtection",
        )  # fmt: skip
        self.kubeconfig.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": self.url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        }))  # fmt: skip
        wait_for("kube-apiserver to answer", self._answers, limit_s=120, every_s=0.2)

    def _answers(self) -> bool:
        self.processes.check()
        try:
            return self.request("GET", "/api/v1/namespaces/default")[0] == 200
        except OSError:
            return False

    def start_scheduler(self, config: Json | None = None, verbosity: int = 0) -> int:
        """Start kube-scheduler with its client's rate limit lifted; return its metrics port."""
        path = self.dir / "scheduler.json"
        path.write_text(json.dumps({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), **CLIENT_LIMITS},
            "leaderElection": {"leaderElect": False}, **(config or {}),
        }))  # fmt: skip
        plugins = (each for profile in (config or {}).get("profiles", ()) for each in profile.get("pluginConfig", ()))
        scores_storage = any(each["name"] == "VolumeBinding" and "shape" in each["args"] for each in plugins)
        port = free_port()
        self._spawn(
            "kube-scheduler", f"--config={path}", f"-v={verbosity}", "--logging-format=json",
            "--bind-address=127.0.0.1", f"--secure-port={port}",
            "--authorization-always-allow-paths=/healthz,/readyz,/metrics",
            f"--feature-gates=StorageCapacityScoring={scores_storage}",
        )  # fmt: skip
        return port

    def _spawn(self, name: str, *arguments: str) -> None:
        self.processes.start(name, [str(self.programs / name), *arguments])

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> tuple[int, Any]:
        if self._connection and time.monotonic() > self._used_at + IDLE_S:
            self._connection.close()  # The next request opens it again.
        self._used_at = time.monotonic()
        if self._connection is None:
            self._connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=loopback_tls(), timeout=120)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        try:
            self._connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = self._connection.getresponse()
            return response.status, json.loads(response.read())
        except OSError:
            self._connection = None
            raise
