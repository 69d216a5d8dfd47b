"""Small inputs for `simulate`, each with its right answer in a comment `# expect:`.

`on` maps pods to nodes, `bound` is a count, `pending` a count or names, and `room` the count of `--how-many`. `warns`
is a pattern for standard error, and `args` go to the command.
"""

import json
import re
from pathlib import Path

import pytest

from tests.support.commands import asched

CASES = sorted((Path(__file__).parent / "cases").glob("*.yaml"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_simulate_gives_the_expected_answer(path):
    expected = json.loads(re.search(r"^# expect: (.*)", path.read_text(), re.MULTILINE)[1])
    run = asched("simulate", "-f", "-", "-o", "json", *expected.pop("args", "").split(), input=path.read_text())
    assert re.search(expected.pop("warns", ""), run.stderr)
    result = json.loads(run.stdout)
    places = {each["pod"].removeprefix("default/"): each["node"] for each in result["bindings"]}
    pending = sorted(each["pod"].removeprefix("default/") for each in result["pending"])
    found = {
        "on": {name: places.get(name) for name in expected.get("on", ())},
        "bound": len(places),
        "pending": pending if isinstance(expected.get("pending"), list) else len(pending),
        "room": result.get("capacity", {}).get("count"),
    }
    assert {key: found[key] for key in expected} == expected
