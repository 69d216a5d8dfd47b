"""Reads a pod before something is deleted. The mirror will not do: its watch may be behind after an outage."""

from msgspec import json

from asched.objects.parse.schema import Schema
from asched.objects.pod import FINISHED
from asched_services.bridge import paths
from asched_services.bridge.api import Api
from asched_services.bridge.stripping import ApiPod
from asched_services.bridge.throttle import Lane


class _Pods(Schema):
    items: list[ApiPod] | None = None


async def read_pod(api: Api, key: str, uid: str) -> ApiPod | None:
    """The pod, unless it is ending or gone."""
    namespace, _, name = key.partition("/")
    path = f"{paths.collection('Pod', namespace)}?fieldSelector=metadata.name%3D{name}"  # It has no right to get.
    for pod in json.decode(await api.send(Lane.READS, "GET", path), type=_Pods).items or ():
        if pod.metadata.uid == uid and not pod.metadata.deletion_timestamp and pod.status.phase not in FINISHED:
            return pod
    return None
