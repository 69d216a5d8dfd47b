"""GPUs as the documentation describes them. It imports nothing of asched."""

from collections import Counter


def _loads(there):
    loads = Counter()
    for live in there:
        loads.update(dict.fromkeys(live.devices, min(live.sent.gpu_milli, 1000)))
    return loads


def _count(pod):
    return -(-pod.gpu_milli // 1000)


def overfilled(pod, devices, node, there):
    """What is wrong with giving the pod these devices, beside the pods that are there, or None."""
    if len(set(devices)) != _count(pod) or any(device >= node.gpus for device in devices):
        return f"asks for {pod.gpu_milli} and gets {devices} of {node.gpus}"
    loads = _loads(there)
    if any(loads[device] + min(pod.gpu_milli, 1000) > 1000 for device in devices):
        return f"adds {pod.gpu_milli} to {devices} of {dict(loads)}"
    if devices and pod.gpu_milli + sum(live.sent.gpu_milli for live in there) > 1000 * node.gpus:
        return "leaves no room for the pods that came with the node"
    return None


def surely_fits(pod, node, there):
    """Whichever devices the pods without a binding are counted on."""
    loads = _loads(there)
    untold = [live.sent for live in there if live.sent.gpu_milli and not live.devices]
    idle = node.gpus - len(loads) - sum(map(_count, untold))
    has_share = any(load + pod.gpu_milli <= 1000 and device < node.gpus for device, load in loads.items())
    return not pod.gpu_milli or idle >= _count(pod) or (idle >= 0 and has_share and not untold)
