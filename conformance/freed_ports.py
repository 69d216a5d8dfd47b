"""The one answer of kube-scheduler's that asched refuses to give.

kube-scheduler keeps a node's host ports in a set. So of two pods that were pinned there with the same port, the first
to leave frees it, while the other still listens. asched holds it until both have left.
"""

from collections.abc import Iterator
from copy import deepcopy

from conformance.corpus import Json


def _held(pod: Json) -> Iterator[tuple[list[Json], Json, tuple[object, ...]]]:
    """Each host port of the apps and sidecars: its list, its entry there, and what kube-scheduler files it under."""
    spec = pod["spec"]
    sidecars = [each for each in spec.get("initContainers", []) if each.get("restartPolicy") == "Always"]
    for container in spec["containers"] + sidecars:
        for port in list(container.get("ports", [])):
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port["containerPort"]):
                address = port.get("hostIP") or "0.0.0.0"
                yield container["ports"], port, (spec["nodeName"], address, port.get("protocol") or "TCP", number)


class FreedPorts:
    """Follows the placed pods, to tell which of their ports kube-scheduler has forgotten."""

    def __init__(self) -> None:
        self._placed: dict[tuple[str, str], Json] = {}

    def after(self, manifest: Json, *, deleted: bool = False) -> list[Json]:
        """The other pods that lose a port by this change, each without that port."""
        if manifest["kind"] != "Pod":
            return []
        key = manifest["metadata"].get("namespace", "default"), manifest["metadata"]["name"]
        old = self._placed.pop(key, None)
        finished = manifest.get("status", {}).get("phase") in ("Succeeded", "Failed")
        if not (deleted or finished) and manifest["spec"].get("nodeName"):
            self._placed[key] = deepcopy(manifest)
            return []
        freed = {name for _, _, name in _held(old)} if old else set()
        changed = {}
        for other_key, other in self._placed.items():
            for ports, port, name in _held(other):
                if name in freed:
                    ports.remove(port)
                    changed[other_key] = other
        return deepcopy(list(changed.values()))
