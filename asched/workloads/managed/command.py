"""What an agent needs to run a pod. It is kept apart from what placement reads, and only the pod's node gets it."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from asched.objects.errors import InvalidError, quote
from asched.objects.parse.schema import Quantities
from asched.objects.pod import PAYLOAD_ANNOTATION
from asched.objects.quantity import CPU, MEMORY, parse_milli, to_amount
from asched.workloads.fields import Manifest, annotation, merged, text
from asched.workloads.schema import Natural, convert

DEFAULT_GRACE_S = 30
CONTAINER_FIELDS = ("command", "args", "env", "workingDir")
"""Those that only the node gets."""

# Why a task failed, as its agent reports it. An evicted task has the eviction's cause instead.
ERROR = "Error"
START_ERROR = "StartError"
"""This node could not start it. Another might."""
LOST = "Lost"
"""Its end is not known, as after a restart of the machine."""

_SPEC = "spec.template.spec"
_CONTAINER = f"{_SPEC}.containers[0]"
_KEYED_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.+)'\]")
_PLAIN_FIELDS = ("metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName")
# An agent would run something other than the manifest says.
_REFUSED_IN_POD = ("initContainers", "nodeName", "securityContext")
_REFUSED_IN_CONTAINER = ("envFrom", "securityContext", "volumeDevices")
_IDLE_IN_CONTAINER = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle")

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
_Path = Annotated[str, Meta(pattern=r"^/[^\x00]*$")]


class _Fields(Struct, rename="camel", omit_defaults=True):
    pass


class Mount(_Fields):
    target: str
    source: str = ""
    """A path of the machine, or none for an empty folder."""
    read_only: bool = False


class Command(_Fields):
    """What to run. No shell reads it, and nothing in it is expanded."""

    command: list[str] = []
    args: list[str] = []
    env: dict[str, str] = {}
    working_dir: str = ""
    image: str = ""
    image_pull_policy: str = ""
    mounts: list[Mount] = []
    limits: dict[str, int] = {}
    """`cpu` in thousandths, and `memory` in bytes."""
    grace_seconds: int = DEFAULT_GRACE_S


class _FieldRef(_Fields):
    field_path: str


class _Source(_Fields):
    field_ref: _FieldRef | None = None


class _Variable(_Fields):
    name: Annotated[str, Meta(pattern=r"^[!-\"$-<>-~][!-<>-~]*\Z")]
    value: _Text = ""
    value_from: _Source | None = None


class _VolumeMount(_Fields):
    name: str
    mount_path: _Path
    read_only: bool = False
    sub_path: _Text = ""


class _Resources(_Fields):
    limits: Quantities = {}


class _Container(_Fields):
    image: Annotated[str, Meta(pattern=r"^(\w[!-~]*)?\Z")] = ""
    image_pull_policy: Literal["", "Always", "IfNotPresent", "Never"] = ""
    command: list[_Text] = []
    args: list[_Text] = []
    env: list[_Variable] = []
    working_dir: _Text = ""
    volume_mounts: list[_VolumeMount] = []
    resources: _Resources | None = None


class _HostPath(_Fields):
    path: _Path


class _Volume(_Fields):
    name: str
    host_path: _HostPath | None = None
    empty_dir: Manifest | None = None


class _Spec(_Fields):
    containers: list[_Container]
    volumes: list[_Volume] = []
    termination_grace_period_seconds: Natural = DEFAULT_GRACE_S


def split_template(template: Manifest) -> tuple[Manifest, Command, dict[str, str]]:
    """The template less what only the node gets, the command, and the pod's fields that variables are to hold."""
    spec = convert(template["spec"], _Spec, _SPEC)
    if len(spec.containers) != 1:
        raise InvalidError(f"{_SPEC}.containers", f"has {len(spec.containers)}, and an agent runs exactly one")
    [container] = spec.containers
    [given] = template["spec"]["containers"]
    for path, fields, names in ((_SPEC, template["spec"], _REFUSED_IN_POD), (_CONTAINER, given, _REFUSED_IN_CONTAINER)):
        if name := next(filter(fields.get, names), None):
            raise InvalidError(f"{path}.{name}", "is not supported in a managed workload")
    if annotation(template, PAYLOAD_ANNOTATION) and (name := next(filter(given.get, CONTAINER_FIELDS), None)):
        raise InvalidError(f"{_CONTAINER}.{name}", f"would have no effect beside the annotation {PAYLOAD_ANNOTATION}")
    limits = container.resources.limits if container.resources else {}
    command = Command(
        container.command,
        container.args,
        {each.name: each.value for each in container.env},
        container.working_dir,
        container.image,
        container.image_pull_policy,
        [_mount(each, spec.volumes, index) for index, each in enumerate(container.volume_mounts)],
        {name: _limit(limits, name) for name in (CPU, MEMORY) if name in limits},
        spec.termination_grace_period_seconds,
    )
    references = {each.name: _path(each.value_from, at) for at, each in enumerate(container.env) if each.value_from}
    public = {name: value for name, value in given.items() if name not in (*CONTAINER_FIELDS, *_IDLE_IN_CONTAINER)}
    return merged(template, {"spec": {"containers": [public]}}), command, references


def idle_fields(template: Manifest) -> list[str]:
    """The fields of a valid template that an agent ignores."""
    return [f"{_CONTAINER}.{name}" for name in _IDLE_IN_CONTAINER if template["spec"]["containers"][0].get(name)]


def referenced(pod: Manifest, path: str) -> str:
    keyed = _KEYED_FIELD.fullmatch(path)
    return text(pod, "metadata", keyed[1], keyed[2]) if keyed else text(pod, *path.split("."))


def _path(source: _Source, index: int) -> str:
    path = source.field_ref.field_path if source.field_ref else ""
    if path not in _PLAIN_FIELDS and not _KEYED_FIELD.fullmatch(path):
        cause = f"must be a fieldRef to a label, an annotation, or one of {', '.join(_PLAIN_FIELDS)}"
        raise InvalidError(f"{_CONTAINER}.env[{index}].valueFrom", cause)
    return path


def _mount(mount: _VolumeMount, volumes: list[_Volume], index: int) -> Mount:
    volume = next((each for each in volumes if each.name == mount.name), None)
    if volume and volume.host_path:
        source = "/".join(filter(None, (volume.host_path.path, mount.sub_path)))
        return Mount(mount.mount_path, source, mount.read_only)
    if volume and volume.empty_dir is not None:
        return Mount(mount.mount_path, read_only=mount.read_only)
    cause = f"{quote(mount.name)} is no hostPath or emptyDir volume, and an agent mounts only those"
    raise InvalidError(f"{_CONTAINER}.volumeMounts[{index}].name", cause)


def _limit(limits: Quantities, resource: str) -> int:
    try:
        return to_amount(resource, parse_milli(limits[resource]))
    except InvalidError as error:
        raise error.under(f"{_CONTAINER}.resources.limits[{resource}]") from None
