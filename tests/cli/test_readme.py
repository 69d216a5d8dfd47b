import re
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"


def test_the_python_sample_scores_and_places_its_pod(capsys):
    [sample] = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    exec(sample, {})
    printed = capsys.readouterr().out
    assert "'NodeResourcesFit': {'edge-1': " in printed
    assert printed.endswith("} edge-1\n")
