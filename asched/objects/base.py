"""What all stored structs share."""

from msgspec import Struct


class Value(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Immutable, and stored by position: in a released struct, add fields only at the end, with a default."""


class Object(Value, frozen=True, tag=True):
    """A Kubernetes object. The class name is stored too, so it must not change."""

    key: str
    """`namespace/name`, or the name alone where the kind has no namespace."""
    uid: str

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def namespace(self) -> str:
        return self.key.rpartition("/")[0]


class Deletion(Object, frozen=True):
    """Asks for an object to go. With a uid, only if it is still that object."""

    kind: str
