import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Lays the example package out as an installer would, and gives its configuration."""
    package = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())
    for module in package["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]:
        shutil.copy(EXAMPLE / module, tmp_path)
    (info := tmp_path / "example-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: example\nVersion: 1\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in package["project"]["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {path}" for name, path in points.items()), sep="\n", file=file)
    monkeypatch.syspath_prepend(tmp_path)
    yield yaml.safe_load((EXAMPLE / "config.yaml").read_text())
    sys.modules.pop("asched_example_plugins", None)
