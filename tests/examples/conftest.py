import pytest

from tests.examples.programs import Fleet

collect_ignore = ["node"]  # They need Node.js: `make test-node` names them.


@pytest.fixture
def fleet(deployment, tmp_path):
    with Fleet(deployment, tmp_path) as fleet:
        yield fleet
