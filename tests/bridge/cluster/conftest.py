from contextlib import ExitStack

import pytest

from conformance import programs
from conformance.control_plane import MEMORY
from conformance.processes import Processes
from tests.bridge.cluster.faults import Admission, Relay
from tests.bridge.cluster.kubernetes import Kubernetes
from tests.bridge.cluster.site import UNLIMITED, Site
from tests.support.manifests import priority_class
from tests.support.services import Deployment, preload


def pytest_sessionstart():
    preload("asched_services.bridge", "tests.bridge.cluster.site", "tests.bridge.cluster.faults")
    programs.find()  # The first time it installs them, which no test's time limit allows for.


@pytest.fixture(scope="session")
def control_plane():
    with Processes(MEMORY if MEMORY.is_dir() else None) as processes:
        plane = Kubernetes(programs.find(), processes)
        plane.start()
        plane.create(priority_class("urgent", 1000))
        yield plane


@pytest.fixture(scope="session")
def webhook(control_plane):
    hook = Admission(control_plane)
    yield hook
    hook.close()


@pytest.fixture
def kubernetes(control_plane):
    yield control_plane
    control_plane.clear()


@pytest.fixture
def admission(kubernetes, webhook):
    webhook.asked.clear()
    yield webhook
    webhook.refusal = None


@pytest.fixture
def relay(kubernetes):
    path = Relay(kubernetes.port)
    yield path
    path.close()


@pytest.fixture
def open_site(kubernetes, server, tmp_path):
    """Each call starts the core services on a new prefix, with these settings beside the usual ones."""
    with ExitStack() as deployments:

        def opened(**settings):
            deployment = deployments.enter_context(Deployment(server, config=UNLIMITED | settings))
            return Site(kubernetes, deployment.start_all(), tmp_path)

        yield opened


@pytest.fixture
def site(open_site):
    return open_site()
