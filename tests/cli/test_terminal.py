import json

import pytest
import yaml

from asched_services.cli import terminal
from asched_services.manifests import to_yaml

CONTROLS = "\x1b\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066\U000e0001"
VALUE = {f"key{CONTROLS}": [f"Zoë \\{CONTROLS} 🙂"]}


@pytest.mark.parametrize("one_line", [False, True])
def test_json_escapes_control_characters_and_keeps_its_value(capsys, one_line):
    terminal.say_json(VALUE, one_line=one_line)
    text = capsys.readouterr().out
    assert set(text).isdisjoint(CONTROLS)
    assert "Zoë" in text
    assert json.loads(text) == VALUE
    assert (text.count("\n") == 1) == one_line


def test_yaml_escapes_control_characters_and_keeps_its_value():
    text = to_yaml(VALUE)
    assert set(text).isdisjoint(CONTROLS)
    assert yaml.safe_load(text) == VALUE


def test_text_spells_out_control_characters(capsys):
    terminal.say(CONTROLS)
    terminal.warn(CONTROLS)
    terminal.table([CONTROLS], [[CONTROLS]])
    text = "".join(capsys.readouterr())
    assert set(text).isdisjoint(CONTROLS)
    assert text.count("\\u202e") == 4
