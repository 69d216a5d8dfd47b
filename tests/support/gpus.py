"""Nodes with GPUs, and pods that ask for them."""

from tests.support.manifests import GPU, node, pod


def gpu_node(name, gpus, *, cpu="64", memory="256Gi", **fields):
    return node(name, cpu=cpu, memory=memory, resources={GPU: str(gpus)}, **fields)


def gpu_pod(name, gpus, *, annotations=None, **fields):
    """An `int` asks for whole GPUs, and anything else for a fraction."""
    is_whole = isinstance(gpus, int)
    annotations = ({} if is_whole else {"asched.io/gpu-fraction": str(gpus)}) | (annotations or {})
    resources = {GPU: str(gpus)} if is_whole and gpus else None
    return pod(name, resources=resources, metadata={"annotations": annotations}, **fields)
