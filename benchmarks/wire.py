"""The few verbs of the NATS text protocol that a load generator needs.

A full client would take much of the CPU from the services that it measures.
"""

import json
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Self

from benchmarks.manifests import Manifest

ACKS = "_INBOX.acks"
WINDOW = 500  # Messages sent before their acknowledgements are awaited.
PATIENCE_S = 120


class Wire:
    def __init__(self, port: int, *subjects: str, timeout_s: float | None = None) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout_s)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._lines = self._socket.makefile("rb", buffering=1 << 20)
        self._lock = threading.Lock()
        subscriptions = "".join(f"SUB {subject} {number}\r\n" for number, subject in enumerate(subjects))
        hello = 'CONNECT {"verbose":false,"headers":true,"no_responders":true}\r\n'
        self.send(f"{hello}{subscriptions}PING\r\n".encode())
        while self._line() != b"PONG\r\n":
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # Wakes a thread that is reading.
        self._socket.close()

    def send(self, data: bytes) -> None:
        with self._lock:
            self._socket.sendall(data)

    def messages(self) -> Iterator[tuple[bytes, bytes]]:
        """Each subject and payload, until the connection ends in a ConnectionError."""
        while True:
            verb, *words = self._line().split()
            if verb == b"PING":
                self.send(b"PONG\r\n")
            elif verb in (b"MSG", b"HMSG"):
                body = self._lines.read(int(words[-1]) + 2)[:-2]
                yield words[0], body[int(words[-2]) :] if verb == b"HMSG" else body

    def _line(self) -> bytes:
        line = self._lines.readline()
        if not line or line.startswith(b"-ERR"):
            raise ConnectionError(f"nats-server ended the connection {line.decode().strip()}".strip())
        return line


def frame(event: Manifest) -> bytes:
    """The bytes that publish a manifest or watch event on its subject, and ask for an acknowledgement."""
    subject = "asched.nodes" if event.get("object", event)["kind"] == "Node" else "asched.pods"
    body = json.dumps(event, separators=(",", ":")).encode()
    return b"PUB %s %d\r\n%s\r\n" % (f"{subject} {ACKS}".encode(), len(body), body)


def publish(port: int, frames: Sequence[bytes]) -> list[float]:
    """Publish as fast as JetStream stores; return when each frame was first sent."""
    sent: list[float] = []
    with Wire(port, ACKS, timeout_s=PATIENCE_S) as wire:
        for start in range(0, len(frames), WINDOW):
            window, now = frames[start : start + WINDOW], time.monotonic()
            sent += [now] * len(window)
            wire.send(b"".join(window))
            while refusals := _refusals(wire, len(window)):  # The stream does not exist yet, or is full.
                if time.monotonic() > now + PATIENCE_S:
                    raise TimeoutError(f"not stored in {PATIENCE_S} s: {refusals[0]}")
                time.sleep(0.3)
                wire.send(b"".join(window))  # Sending the same thing again changes nothing.
    return sent


def publish_paced(port: int, frames: Sequence[bytes], per_s: float) -> list[float]:
    """Publish on a fixed schedule; return when each frame was sent.

    It never waits for an acknowledgement first: a sender that did would slow down in a stall, and so hide it.
    """
    sent = []
    with ThreadPoolExecutor(1) as pool, Wire(port, ACKS, timeout_s=PATIENCE_S) as wire:
        reading, began = pool.submit(_refusals, wire, len(frames)), time.monotonic()
        for number, each in enumerate(frames):
            time.sleep(max(0, began + number / per_s - time.monotonic()))
            sent.append(time.monotonic())
            wire.send(each)
        if refusals := reading.result():
            raise RuntimeError(f"{len(refusals)} of {len(frames)} messages were not stored: {refusals[0]}")
    return sent


def _refusals(wire: Wire, count: int) -> list[str]:
    replies = (body for _, body in islice(wire.messages(), count))
    return [body.decode() or "no stream listens" for body in replies if b'"seq"' not in body or b'"error"' in body]
