import re
from pathlib import Path

import pytest

from tests.support.commands import asched

PAGES = ("simulate.md", "explain.md", "batch.md")
DOCS = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in PAGES)
FILES = re.findall(r"```yaml\n(# (\S+)\n.*?)```", DOCS, re.DOTALL)
TRANSCRIPTS = dict(re.findall(r"```console\n\$ asched ([^\n]*)\n(.*?)```", DOCS, re.DOTALL))


@pytest.mark.parametrize("command", TRANSCRIPTS)
def test_the_examples_print_what_the_docs_show(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text, name in FILES:
        Path(name).write_text(text)
    shown = TRANSCRIPTS[command]
    assert asched(*command.split(), status=2 if "Error: " in shown else 0).output == shown
