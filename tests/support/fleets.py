"""A small shared fleet on real services, with something of everything that queues and gangs can show."""

from tests.support.gpus import gpu_node, gpu_pod
from tests.support.manifests import GPU
from tests.support.sharing import gang, queue


def share_a_fleet(deployment):
    """Of four GPUs, `speech` uses 1.5 and is at its limit. In `vision`, `tune` runs and `train` holds room."""
    outside = deployment.outside
    timed = {"schedulerName": "asched-batch", "activeDeadlineSeconds": 3600}
    outside.send(
        gpu_node("gpu-0", 2),
        gpu_node("gpu-1", 2),
        queue("research", namespaces=["audio", "ml"]),
        queue("speech", parent="research", namespaces=["audio"], limit={GPU: 2}),
        queue("vision", parent="research", namespaces=["ml"], quota={GPU: 2}),
        gpu_pod("whole", 1, namespace="audio", **timed),
        gpu_pod("half", 0.5, namespace="audio", **timed),
        *gang("tune", 2, namespace="ml", resources={GPU: "1"}, **timed),
    )
    for namespace, name in ("audio", "whole"), ("audio", "half"), ("ml", "tune-1"):
        outside.node_of(name, namespace)
    outside.send(gpu_pod("over", 1, namespace="audio", **timed))
    outside.event("over", namespace="audio")
    outside.send(*gang("train", 2, namespace="ml", cpu="1", resources={GPU: "2"}, **timed))
    deployment.wait("held room", lambda: outside.request(f"{deployment.prefix}.query.status").get("held"))
