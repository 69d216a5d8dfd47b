import pytest
import yaml

from asched_services.manifests import read_one, to_yaml


@pytest.mark.parametrize("text", ["y", "N", "1e3", "089", "0o17", "true", "12:30", "2024-01-02", "", ".inf", "web"])
def test_text_reads_back_as_text_to_kubernetes_and_to_pyyaml(tmp_path, text):
    value = {"labels": {"key": text, "number": 1}, "keys": {text: "value"}}
    (path := tmp_path / "out.yaml").write_text(to_yaml(value))
    assert read_one(str(path)).manifest == yaml.safe_load(path.read_text()) == value


def test_other_text_has_no_quotes():
    assert to_yaml({"cpu": "500m", "name": "web"}) == "cpu: 500m\nname: web\n"
