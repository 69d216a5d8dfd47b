import pytest

from tests.examples.programs import Fleet


@pytest.fixture
def fleet(deployment, tmp_path):
    with Fleet(deployment, tmp_path) as fleet:
        yield fleet
