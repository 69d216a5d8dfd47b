"""Short ways to write manifests, and to see what becomes of them."""

import json

import pytest

from asched.objects.errors import InvalidError
from asched.objects.parse import parse_manifest, parse_message


def manifest(kind, name="a", metadata=None, **rest):
    return {"kind": kind, "metadata": {"name": name, **(metadata or {})}, **rest}


def container(requests=None, limits=None, **rest):
    return {"image": "app:1", "resources": {"requests": requests or {}, "limits": limits or {}}, **rest}


def pod(name="a", metadata=None, **spec):
    return manifest("Pod", name, metadata, spec={"containers": [container()], **spec})


def node(name="a", **status):
    return manifest("Node", name, status=status)


def encode(value):
    return json.dumps(value).encode()


def parse(source, **options):
    """Every caller also shows that a dict and its JSON give the same object."""
    parsed = parse_manifest(source["kind"], source, **options)
    assert parse_manifest(source["kind"], encode(source), **options) == parsed
    return parsed


def spec_of(source):
    return parse(source).shape.spec


def error_of(source):
    with pytest.raises(InvalidError) as raised:
        parse_manifest(source["kind"], source, as_kubelet=True)
    (refusal,) = parse_message(encode(source), nodes=source["kind"] == "Node")
    assert refusal.error.field == raised.value.field
    return raised.value
