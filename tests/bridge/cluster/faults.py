"""Ways to make a real API server unreachable or unwilling. Both listen on loopback."""

import json
import socket
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conformance.control_plane import url
from conformance.processes import wait_for
from tests.bridge.cluster.kubernetes import certificate, encoded
from tests.support.manifests import manifest, pod

GUARDED = "guarded"


class Relay:
    """A network path to a port, which can be cut."""

    def __init__(self, target):
        self._target, self._open, self._sockets, self._lock = target, True, [], threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        with self._lock:
            self._open = False
            while self._sockets:
                _end(self._sockets.pop())

    def mend(self):
        self._open = True

    def close(self):
        self.cut()
        _end(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if not (self._open and self._join(near)):
                        _end(near)

    def _join(self, near):
        with suppress(OSError):
            far = socket.create_connection(("127.0.0.1", self._target))
            self._sockets += [near, far]
            for ends in ((near, far), (far, near)):
                threading.Thread(target=_pump, args=ends, daemon=True).start()
            return True
        return False


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


class Admission:
    """A validating webhook for the bindings and deletions of pods in the namespace GUARDED.

    While `refusal` is a Status, the API server refuses them with it. It may also be a function from the admission
    request to a Status or None. `asked` has each one's time and object.
    """

    def __init__(self, kubernetes):
        self.refusal, self.asked = None, []
        files = certificate(kubernetes.dir, "webhook", "webhook", "-addext", "subjectAltName=IP:127.0.0.1")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*files)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self._register(kubernetes, files[0])

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _register(self, kubernetes, authority):
        core = {"apiGroups": [""], "apiVersions": ["v1"]}
        hook = {
            "name": "guard.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{self._server.server_port}", "caBundle": encoded(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": GUARDED}},
            "rules": [
                core | {"operations": ["CREATE"], "resources": ["pods/binding"]},
                core | {"operations": ["DELETE"], "resources": ["pods"]},
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        probe = pod("probe", namespace=GUARDED)
        kubernetes.create(manifest("Namespace", GUARDED), probe)
        registry = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
        kubernetes.call("POST", registry, {"metadata": {"name": "guard"}, "webhooks": [hook]})
        wait_for(
            "the webhook to be in force", lambda: kubernetes.call("DELETE", f"{url(probe)}?dryRun=All") and self.asked
        )
        kubernetes.remove(probe)

    def _review(self, request):
        refusal = self.refusal(request) if callable(self.refusal) else self.refusal
        self.asked.append((time.monotonic(), request["object"] or request["options"]))
        response = {"uid": request["uid"], "allowed": not refusal, "status": refusal}
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _handler(self):
        review = self._review

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
                body = json.dumps(review(request)).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                """Quiet."""

        return Handler
