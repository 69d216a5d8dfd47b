"""A node and a pod in, a binding out, with nats-py alone. Any NATS client in any language can do the same."""

import asyncio
import json
import os
import uuid

import nats

URL = os.environ.get("ASCHED_NATS", "nats://127.0.0.1:4222")
PREFIX = os.environ.get("ASCHED_PREFIX", "asched")

NODE = {"kind": "Node", "metadata": {"name": "plain-1"}, "status": {"allocatable": {"cpu": "2", "memory": "4Gi"}}}
POD = {
    "kind": "Pod",
    "metadata": {"name": "hello", "uid": str(uuid.uuid4())},  # A new uid replaces the pod of an earlier run.
    "spec": {
        "nodeSelector": {"kubernetes.io/hostname": "plain-1"},
        "containers": [{"name": "app", "resources": {"requests": {"cpu": "500m"}}}],
    },
}


async def main() -> None:
    async with await nats.connect(URL, max_reconnect_attempts=1) as connection:  # Or it tries for two minutes.
        bindings = await connection.subscribe(f"{PREFIX}.bindings.plain-1")
        # JetStream's publish returns once the message is stored.
        await connection.jetstream().publish(f"{PREFIX}.nodes", json.dumps(NODE).encode())
        await connection.jetstream().publish(f"{PREFIX}.pods", json.dumps(POD).encode())
        binding = await bindings.next_msg(timeout=30)
        print(json.dumps(json.loads(binding.data), indent=2))


asyncio.run(main())
