import pytest

from tests.support.commands import asched, saved
from tests.support.manifests import node, pod


@pytest.mark.parametrize(
    ("command", "before", "said"),
    [
        ("simulate", ["--how-many"], "the files have no pod"),
        ("simulate", ["--add-nodes", 1], "the files have no node"),
        ("simulate", ["--compare"], "is neither a file nor one of"),
        ("explain", [], "the files have no pod"),
    ],
)
def test_a_name_too_long_for_a_file_is_just_not_found(tmp_path, command, before, said):
    file = saved(tmp_path / "in.yaml", node("a"), pod("web"))
    assert said in asched(command, "-f", file, *before, "x" * 300, status=2).stderr
