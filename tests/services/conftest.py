from contextlib import ExitStack

import pytest

from tests.support.services import QUICK, Deployment


@pytest.fixture
def deploy(server):
    """Makes a deployment with short backoffs and no process yet. A test that harms the server brings its own."""
    with ExitStack() as stack:

        def make(*options, server=server, config=QUICK, **more):
            return stack.enter_context(Deployment(server, *options, config=config, **more))

        yield make


@pytest.fixture
def deployment(deploy):
    """One of each service, ready. No loan is taken back, which would upset counts of attempts."""
    deployment = deploy(patient=True).start_all()
    deployment.wait_for_binder()
    return deployment


@pytest.fixture
def outside(deployment):
    return deployment.outside
