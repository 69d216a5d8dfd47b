from contextlib import ExitStack

import pytest

from tests.support.nats import Server
from tests.support.services import QUICK, Deployment


@pytest.fixture(scope="session")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def deploy(shared_server):
    """Makes a deployment with short backoffs and no process yet. A test that harms the server brings its own."""
    with ExitStack() as stack:

        def make(*options, server=shared_server, config=QUICK, **more):
            return stack.enter_context(Deployment(server, *options, config=config, **more))

        yield make


@pytest.fixture
def deployment(deploy):
    """One of each service, ready. A binder's first entry voids all loans, which would upset counts of attempts."""
    deployment = deploy().start_all()
    query = {"last_by_subj": f"{deployment.prefix}.log.binder"}
    deployment.wait("the binder's first entry", lambda: "message" in deployment.outside.api("MSG.GET", "LOG", query))
    return deployment


@pytest.fixture
def outside(deployment):
    return deployment.outside
