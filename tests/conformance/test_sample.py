"""Replays decisions recorded from the real kube-scheduler."""

from copy import deepcopy
from pathlib import Path

import pytest
from click.testing import CliRunner

from asched import Scheduler
from conformance import corpus
from conformance.__main__ import main
from conformance.compare import check_scenario
from conformance.generate import FAMILIES

SAMPLE = Path(__file__).parent / "sample"
RECORDED = corpus.load(SAMPLE)


def replay(folder, *arguments):
    return CliRunner().invoke(main, ["--replay", str(folder), *arguments])


@pytest.mark.parametrize("family", FAMILIES)
def test_asched_answers_as_kube_scheduler_did(family):
    results = [check_scenario(Scheduler, scenario) for scenario in RECORDED[family]["scenarios"]]
    reports = [report for _, each in results for report in each]
    assert not reports, "\n".join(reports)
    assert sum(matched for matched, _ in results) == len(corpus.answers(RECORDED[family]))


def test_replay_exits_zero_when_every_probe_matches():
    probes = len(corpus.answers(RECORDED["taints"]))
    result = replay(SAMPLE, "--family", "taints")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, f"{probes} of {probes} probes match")


def test_one_score_off_by_one_fails_the_replay(tmp_path):
    family = deepcopy(RECORDED["taints"])
    answers = corpus.answers(family)
    scored = next(answer for answer in answers if answer["scores"])
    scored["scores"]["TaintToleration"][scored["node"]] += 1
    corpus.save(tmp_path, family)
    result = replay(tmp_path)
    assert result.exit_code == 1
    assert f"TaintToleration: {scored['node']} expected" in result.stdout
    assert f"{len(answers) - 1} of {len(answers)} probes match" in result.stdout
