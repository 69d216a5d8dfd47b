"""What a user does from outside, in plain NATS messages. It shares no code with asched."""

import json
import secrets
from base64 import b64decode
from collections import defaultdict
from itertools import count

from benchmarks.wire import Wire

_ANSWER_S = 3
_AT_ONCE = 500
_NO_MESSAGE = 10037


def deleted(manifest):
    return {"type": "DELETED", "object": {"kind": manifest["kind"], "metadata": manifest["metadata"]}}


class Outside:
    """Subjects are given without the prefix, and streams without its stem: "pods", "DECISIONS".

    It outlasts restarts of the server. Outputs are read from their streams, so none is missed or seen twice.
    """

    def __init__(self, server, prefix, wait):
        self.ports = [each.port for each in getattr(server, "servers", [server])]
        self._prefix, self._wait = prefix, wait
        self._inbox, self._numbers = f"_INBOX.{secrets.token_hex(8)}", count()
        self._wire = None
        self._read, self._read_to = defaultdict(list), defaultdict(int)

    def close(self):
        if self._wire:
            self._wire.close()
            self._wire = None

    def forget(self):
        """Read the streams anew, since they may have lost what was read."""
        self.close()
        self._read.clear()
        self._read_to.clear()

    # Sending

    def publish(self, subject, message=b""):
        """Best effort."""
        self._exchange([(f"{self._prefix}.{subject}", message)], answered=False)

    def offer(self, subject, message):
        """Tries once. Returns JetStream's answer, or {} if there was none."""
        return self.request(f"{self._prefix}.{subject}", message)

    def store(self, subject, message):
        """Tries until it is acknowledged, and returns its sequence. It is stored once, even if an answer is late."""
        identity = secrets.token_hex(8)

        def attempt():
            nonlocal identity
            [answer] = self._exchange([(f"{self._prefix}.{subject}", message)], identity=identity)
            if "error" in answer:  # A server may remember the id of what it refused.
                identity = secrets.token_hex(8)
            return answer.get("seq")

        return self._wait(f"{subject} to store a message", attempt)

    def send(self, *manifests):
        """Stores each manifest or watch event on the subject of its kind."""
        for each in manifests:
            self.store("nodes" if each.get("object", each)["kind"] in ("Node", "NodeList") else "pods", each)

    def delete(self, *manifests):
        self.send(*map(deleted, manifests))

    def request(self, subject, message=b""):
        """`subject` is whole. Returns the JSON answer, or {} if there was none."""
        return self._exchange([(subject, message)])[0]

    def api(self, action, stream, body=b""):
        return self.request(f"$JS.API.STREAM.{action}.{self.stream_name(stream)}", body)

    # Reading

    def stream_name(self, stream):
        bucket = {"CHECKPOINTS": "OBJ_", "LEASES": "KV_"}.get(stream, "")
        return f"{bucket}{self._prefix.upper()}_{stream}"

    def state(self, stream):
        return self._wait(f"the state of {stream}", lambda: self.api("INFO", stream).get("state"))

    def stored(self, stream):
        """Each message's sequence, subject and data, except those that were trimmed before any call saw them."""
        subject = f"$JS.API.STREAM.MSG.GET.{self.stream_name(stream)}"
        last = self.api("INFO", stream).get("state", {}).get("last_seq", 0)
        while (after := self._read_to[stream]) < last:
            numbers = range(after + 1, min(after + _AT_ONCE, last) + 1)
            for answer in self._exchange([(subject, {"seq": number}) for number in numbers]):
                if message := answer.get("message"):
                    self._read[stream].append((message["seq"], message["subject"], b64decode(message.get("data", ""))))
                elif answer.get("error", {}).get("err_code") != _NO_MESSAGE:
                    return self._read[stream]
                self._read_to[stream] += 1
        return self._read[stream]

    def outputs(self, stream, **wanted):
        """Those whose top-level fields are as `wanted`."""
        messages = (json.loads(data) for _, _, data in self.stored(stream))
        return [message for message in messages if wanted.items() <= message.items()]

    def bindings(self, namespace="default"):
        """Pod and node, in commit order."""
        found = self.outputs("DECISIONS", kind="Binding")
        return [(each["metadata"]["name"], each["target"]["name"]) for each in _within(namespace, found)]

    def evictions(self, namespace="default"):
        """Pod and cause, in commit order."""
        found = (each["metadata"] for each in _within(namespace, self.outputs("DECISIONS", kind="Eviction")))
        return [(each["name"], each["annotations"]["asched.io/cause"]) for each in found]

    def events(self, name, reason, namespace="default"):
        found = _within(namespace, self.outputs("EVENTS", reason=reason))
        return [each for each in found if each["involvedObject"]["name"] == name]

    def node_of(self, name, namespace="default"):
        """Waits for the pod's binding."""
        return self._wait(f"{name} to be bound", lambda: dict(self.bindings(namespace)).get(name))

    def event(self, name, reason="FailedScheduling", namespace="default"):
        """Waits for the first."""
        return self._wait(f"{reason} of {name}", lambda: self.events(name, reason, namespace))[0]

    def rejections(self, subject, sequence):
        """Waits for the first rejection of one stored message, and returns all so far."""
        wanted = {"subject": f"{self._prefix}.{subject}", "sequence": sequence}
        return self._wait(f"a rejection of {subject} {sequence}", lambda: self.outputs("REJECTED", **wanted))

    def _exchange(self, messages, *, answered=True, identity=""):
        replies = [f"{self._inbox}.{next(self._numbers)}" for _ in messages]
        answers = {}
        try:
            self._wire = self._wire or Wire(self.ports[0], f"{self._inbox}.*", timeout_s=_ANSWER_S)
            pairs = zip(messages, replies, strict=True)
            self._wire.send(b"".join(_frame(*message, reply * answered, identity) for message, reply in pairs))
            while answered and len(answers) < len(replies):
                reply, data = next(self._wire.messages())
                if int(reply.rpartition(b".")[2]) >= int(replies[0].rpartition(".")[2]):
                    answers[reply.decode()] = json.loads(data or b"{}")
        except (OSError, ValueError):  # ValueError: the server died in the middle of a message.
            self.close()
            self.ports.append(self.ports.pop(0))
        return [answers.get(reply, {}) for reply in replies]


def _frame(subject, message, reply, identity):
    data = message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":")).encode()
    if not identity:
        return f"PUB {subject} {reply} {len(data)}\r\n".encode() + data + b"\r\n"
    headers = f"NATS/1.0\r\nNats-Msg-Id: {identity}\r\n\r\n"
    return f"HPUB {subject} {reply} {len(headers)} {len(headers) + len(data)}\r\n{headers}".encode() + data + b"\r\n"


def _within(namespace, outputs):
    return [each for each in outputs if each["metadata"]["namespace"] == namespace]
