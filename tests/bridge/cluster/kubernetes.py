"""A real control plane with the shipped manifests applied, and an administrator's hands on it."""

import base64
import json
import subprocess
from pathlib import Path

from conformance.control_plane import ControlPlane, collection_url, url
from conformance.processes import wait_for

MANIFESTS = Path(__file__).parents[3] / "services" / "deploy" / "kubernetes"
ACCOUNT = "system:serviceaccount:asched-system:asched-bridge"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
_AT_ONCE = {"gracePeriodSeconds": 0}


def certificate(folder, name, subject, *options):
    """Self-signed, so it is its own authority. Returns its file and the key's."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={subject}", "-out", files[0], "-keyout", files[1], *options]
    subprocess.run(command, check=True, capture_output=True)
    return files


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


class Kubernetes(ControlPlane):
    """Of the controllers only that for volumes runs. There is no kubelet, so a deleted pod stays until `remove`."""

    def start(self):
        self.client_certificate = certificate(self.dir, "client", ACCOUNT)
        self.authority = self.dir / "certs" / "apiserver.crt"
        self._namespaces = {"default"}
        super().start()
        self.install_groups(COSCHEDULING)
        self.kubectl("apply", "--kustomize", MANIFESTS, "--validate=strict", "--warnings-as-errors")
        self.account_token = self.kubectl("create", "token", "asched-bridge", "--namespace", "asched-system").strip()
        self._start_controller()

    def _start_controller(self):
        self._spawn(
            "kube-controller-manager", f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false",
            "--controllers=persistentvolume-binder-controller", "--pvclaimbinder-sync-period=1s",
        )  # fmt: skip

    def _spawn(self, name, *arguments):
        if name == "kube-apiserver":
            self._api_arguments = arguments
            arguments += (f"--client-ca-file={self.client_certificate[0]}", "--delete-collection-workers=16")
        super()._spawn(name, *arguments)

    def kill_api_server(self):
        """The controller too: it would back off for up to a minute, and keep a later test waiting."""
        self.processes.stop("kube-controller-manager")
        self.processes.stop("kube-apiserver")

    def start_api_server(self, *options):
        usual = self._api_arguments
        self._spawn("kube-apiserver", *usual, *options)
        self._api_arguments = usual
        wait_for("kube-apiserver to answer", self._answers, limit_s=120, every_s=0.2)
        self._start_controller()

    def is_ready(self):
        command = [self.programs / "kubectl", "--kubeconfig", self.kubeconfig, "get", "--raw", "/readyz"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def kubectl(self, *arguments):
        command = [self.programs / "kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", self.dir, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def write_kubeconfig(self, path, *, user=None, port=None):
        """The server's certificate is verified. Without `user`, it is the shipped ServiceAccount."""
        cluster = {"server": f"https://127.0.0.1:{port or self.port}", "certificate-authority": str(self.authority)}
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user or {"token": self.account_token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }))  # fmt: skip
        return path

    def call(self, method, path, body=None):
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        status, reply = self.request(method, path, body, content_type)
        assert status < 300, f"{method} {path}: {reply.get('message')}"
        return reply

    def create(self, *manifests):
        for each in manifests:
            self.call("POST", collection_url(each), each)
            if each["kind"] == "Namespace":
                self._namespaces.add(each["metadata"]["name"])

    def get(self, manifest):
        return self.call("GET", url(manifest))

    def patch(self, manifest, patch, subresource=""):
        self.call("PATCH", url(manifest) + subresource, patch)

    def remove(self, *manifests):
        for each in manifests:
            self.call("DELETE", url(each), _AT_ONCE)

    def install_groups(self, api_version):
        """A PodGroup kind that takes any spec. Returns its definition."""
        group, version = api_version.split("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"}}
        spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
        metadata = {"name": f"podgroups.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        self.create(definition := head | {"metadata": metadata, "spec": spec})
        self.kubectl("wait", "--for=condition=Established", f"crd/{metadata['name']}")
        return definition

    def deleting(self, pod):
        return "deletionTimestamp" in self.get(pod)["metadata"]

    def pods(self):
        return self.call("GET", "/api/v1/pods")["items"]

    def node_of(self, pod):
        return self.get(pod)["spec"].get("nodeName")

    def condition(self, pod, kind="PodScheduled"):
        return next((each for each in self.get(pod)["status"].get("conditions", ()) if each["type"] == kind), {})

    def events(self, pod, reason):
        """Their messages."""
        selector = f"involvedObject.uid%3D{self.get(pod)['metadata']['uid']},reason%3D{reason}"
        return [each["message"] for each in self.call("GET", f"/api/v1/events?fieldSelector={selector}")["items"]]

    def clear(self):
        for namespace in self._namespaces:
            for plural in ("pods", "persistentvolumeclaims"):
                self.call("DELETE", f"/api/v1/namespaces/{namespace}/{plural}", _AT_ONCE)
            self.call("DELETE", f"/apis/{COSCHEDULING}/namespaces/{namespace}/podgroups")
        self.call("DELETE", "/apis/asched.io/v1/queues")
        for path in ("/api/v1/nodes", "/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1/storageclasses"):
            self.call("DELETE", path)
