"""/metrics, /healthz and /readyz. They are served from a thread, so they answer while the event loop is busy."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import MetricsHandler


@contextmanager
def serving(host: str, port: int, checks: dict[str, Callable[[], bool]]) -> Iterator[int]:
    """`checks` are by path. Gives the port, which matters if 0 was asked for."""

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path not in checks:
                self.send_error(404)
            elif checks[path]():
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok\n")
            else:
                self.send_error(503)

    class Server(ThreadingTCPServer):  # Not an HTTPServer, which waits for DNS to name the host.
        allow_reuse_address = daemon_threads = True
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            """A client that hangs up is not worth a traceback."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise OSError(f"cannot serve metrics at {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
