from pathlib import Path

import pytest
from click.testing import CliRunner

from conformance import corpus, generate, programs
from conformance.__main__ import main

SAMPLE = Path(__file__).parent / "sample"


@pytest.mark.parametrize(
    ("content", "said"), [(None, "holds no recordings"), (b"junk", "ports.json.gz is not a recording")]
)
def test_a_folder_with_nothing_to_compare_is_refused(tmp_path, content, said):
    if content:
        (tmp_path / "ports.json.gz").write_bytes(content)
    result = CliRunner().invoke(main, ["--replay", str(tmp_path)])
    assert result.exit_code == 2
    assert said in result.stderr


def test_a_family_that_was_not_recorded_is_refused(tmp_path):
    corpus.save(tmp_path, corpus.load(SAMPLE)["ports"])
    result = CliRunner().invoke(main, ["--replay", str(tmp_path), "--family", "spread"])
    assert result.exit_code == 2
    assert "no recording of spread" in result.stderr


def test_missing_micromamba_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "BUILD", tmp_path)
    result = CliRunner().invoke(main, env={"PATH": str(tmp_path), "KUBE_BIN": None})
    assert result.exit_code == 1
    assert "brew install micromamba" in result.stderr


def test_a_wrong_kube_bin_names_what_it_lacks(tmp_path):
    result = CliRunner().invoke(main, env={"KUBE_BIN": str(tmp_path)})
    assert result.exit_code == 1
    assert "lacks etcd, kube-apiserver, kube-scheduler" in result.stderr


@pytest.mark.parametrize("family", generate.FAMILIES)
def test_the_seed_alone_picks_the_scenario(family):
    assert generate.scenario(5, family, 0) == generate.scenario(5, family, 0) != generate.scenario(6, family, 0)
