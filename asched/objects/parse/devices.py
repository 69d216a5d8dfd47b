"""The annotations by which a pod asks for a fraction of a GPU, or says which devices it runs on."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from asched.objects import limits
from asched.objects.devices import (
    DEVICES_ANNOTATION,
    FRACTION_ANNOTATION,
    GPUS,
    KUBELET_ANNOTATION,
    RESOURCE_ANNOTATION,
    WHOLE,
    device_assignments,
)
from asched.objects.errors import InvalidError, quote
from asched.objects.names import check_key
from asched.objects.parse.schema import Metadata
from asched.objects.pod import Assignment, Fraction, Shape, Spec

_DECIMAL = re.compile(r"(?=\.?[0-9])([0-9]{0,9})(?:\.([0-9]{0,99}))?")
_Device = Annotated[str, Meta(pattern=r"^(0|[1-9][0-9]{0,8})\Z")]
_read_lists = msgspec.json.Decoder(dict[str, Annotated[list[_Device], Meta(max_length=limits.DEVICES)]]).decode
_UNDER_KUBERNETES = f"the annotation {FRACTION_ANNOTATION} (under Kubernetes the kubelet picks whole GPUs)"


def with_devices(shape: Shape, metadata: Metadata, *, has_node: bool) -> Shape:
    annotations, spec = metadata.annotations, shape.spec
    if KUBELET_ANNOTATION in annotations:
        return shape.with_spec(replace(spec, unsupported=spec.unsupported or _UNDER_KUBERNETES))
    if annotations.get(FRACTION_ANNOTATION) is not None:
        spec = replace(spec, fraction=_fraction(metadata, spec))
    if has_node and annotations.get(DEVICES_ANNOTATION) is not None:
        spec = replace(spec, stated_devices=_stated(metadata.annotation(DEVICES_ANNOTATION)))
    return shape if spec is shape.spec else shape.with_spec(spec)


def _fraction(metadata: Metadata, spec: Spec) -> Fraction:
    field = f"metadata.annotations[{FRACTION_ANNOTATION}]"
    text = metadata.annotation(FRACTION_ANNOTATION)
    if not (match := _DECIMAL.fullmatch(text.strip())):
        raise InvalidError(field, f"{quote(text)} is not a number from 0.001 to 1, such as 0.25")
    units, decimals = match.groups("")
    if len(decimals := decimals.rstrip("0")) > 3:
        raise InvalidError(field, f"{quote(text)} is finer than a thousandth")
    if not 0 < (share := int(units + decimals.ljust(3, "0"))) <= WHOLE:
        raise InvalidError(field, f"{quote(text)} must be from 0.001 to 1: it is a share of one GPU")
    if resource := metadata.annotation(RESOURCE_ANNOTATION):
        check_key(resource, f"metadata.annotations[{RESOURCE_ANNOTATION}]")
    for whole in (resource,) if resource else GPUS:
        if whole in spec.requests:
            raise InvalidError(field, f"cannot be combined with a request for {whole}")
    return Fraction(share, resource)


def _stated(text: str) -> tuple[Assignment, ...]:
    try:
        return device_assignments({resource: dict.fromkeys(each) for resource, each in _read_lists(text).items()})
    except (msgspec.DecodeError, UnicodeError):
        cause = f'{quote(text)} is not JSON such as {{"{GPUS[0]}": ["0", "3"]}}'
        raise InvalidError(f"metadata.annotations[{DEVICES_ANNOTATION}]", cause) from None
