import secrets

import pytest

from tests.support.manifests import node, pod


class Corner:
    """A test's own namespace and nodes in a deployment that it shares."""

    def __init__(self):
        self.name = f"c{secrets.token_hex(4)}"
        self.selector = f"corner={self.name}"

    def node(self, name="a", *, labels=None, **more):
        return node(f"{name}.{self.name}", labels={"corner": self.name} | (labels or {}), **more)

    def pod(self, name, **more):
        return pod(name, namespace=self.name, nodeSelector={"corner": self.name}, **more)


@pytest.fixture
def corner():
    return Corner()
