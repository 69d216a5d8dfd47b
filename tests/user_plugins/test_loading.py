import pytest

from asched.config.configuration import ConfigurationError, load_configuration


def causes(enabled, configured=()):
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": name} for name in enabled]}},
        "pluginConfig": [{"name": name} for name in configured],
    }
    with pytest.raises(ConfigurationError) as caught:
        load_configuration({"profiles": [profile]})
    return [error.cause for error in caught.value.errors]


@pytest.mark.parametrize("configured_as", ["Cool", "its-own-name", "faulty_rules:Cool"])
@pytest.mark.parametrize(
    ("source", "said"), [("import absent_library", "absent_library"), ("raise SystemExit(0)", "SystemExit(0)")]
)
def test_a_plugin_that_fails_to_import_gives_that_one_error(tmp_path, monkeypatch, source, said, configured_as):
    (tmp_path / "faulty_rules.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    (cause,) = causes(["faulty_rules:Cool"], [configured_as])
    assert cause.startswith("cannot load 'faulty_rules:Cool'")
    assert said in cause


@pytest.mark.parametrize("first", ["NodePort", "SelectorSpread", "*", ""])
def test_a_wrong_name_does_not_hide_the_next(first):
    _, second = causes([first, "ImageLocalty"])
    assert second == "unknown plugin 'ImageLocalty'; did you mean ImageLocality?"
