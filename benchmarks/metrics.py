"""Reads a local process's HTTP endpoints."""

import http.client
import re
from contextlib import closing

from conformance.control_plane import loopback_tls


def get(port: int, path: str, tls: bool = False) -> str | None:
    """The body, or None unless the answer is 200."""
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=loopback_tls())
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        with closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
    except OSError:
        return None


def total(text: str, name: str, label: str = "") -> float:
    """The sum of a Prometheus metric's series, or of those that carry `label`."""
    series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
    return sum(float(value) for labels, value in series if label in labels)
