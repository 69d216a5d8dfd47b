import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benchmarks import metrics, report
from benchmarks.cli import main
from benchmarks.comparison import Row
from benchmarks.engine import EngineResult
from benchmarks.peer import PeerResult
from benchmarks.services import ServicesResult, percentile

SETUP = report.Setup(5000, 10_000, 1, "2 cores of <Some & Co>", "v1.34.3", score_all=False)
ROWS = [
    Row(
        "basic",
        EngineResult(1, 20, []),
        ServicesResult(1, 6000, 1, 2, 3, {}, {}, []),
        PeerResult(1, 200, 4000, {}, 1, []),
    ),
    Row("mixed", EngineResult(1, 50, ["x on y ignores a taint"]), errors={"services": "TimeoutError"}),
]


def test_the_table_shows_ratios_misses_faults_and_hardware():
    text = report.markdown(SETUP, ROWS)
    assert "| basic | 20.0 | 4,000 | 200.0 (100) | 6,000 | 200 | 30.0 (60, missed) | clean |" in text
    assert "| mixed | 50.0 | - | - | - | - | - | services failed, faults: 1 |" in text
    assert SETUP.hardware in text


def test_the_json_and_the_chart_hold_the_same_ratios(tmp_path):
    report.write(tmp_path, SETUP, ROWS)
    basic = json.loads((tmp_path / "results.json").read_text())["results"][0]
    assert (basic["engine_ratio"], basic["services_ratio"]) == (200, 30)
    labels = set(ElementTree.parse(tmp_path / "results.svg").getroot().itertext())
    assert {"20 (200\N{MULTIPLICATION SIGN})", "6,000 (30\N{MULTIPLICATION SIGN})", SETUP.describe()} <= labels


def test_a_percentile_is_the_nearest_rank():
    assert [percentile(list(range(1, 201)), percent) for percent in (50, 99)] == [100, 198]


def test_a_metric_is_summed_over_the_series_with_the_label():
    text = 'tries{profile="a",result="ok"} 2.0\ntries{result="ok",profile="b"} 1e1\ntries{result="no"} 5\ntries_x 9\n'
    assert (metrics.total(text, "tries", 'result="ok"'), metrics.total(text, "tries")) == (12, 17)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--workload openb", "kubernetes-scheduler-simulator"),
        ("--skip engine --skip services --skip peer", "nothing to run"),
        ("--nodes 10 latency", "a scenario takes only its own options"),
    ],
)
def test_wrong_usage_is_refused_with_its_cause(arguments, said):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert said in result.stderr
