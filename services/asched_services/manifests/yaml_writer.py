"""Writes YAML that means to Kubernetes what was written. PyYAML alone leaves the texts `y` and `1e3` bare."""

from typing import Any

import yaml

from asched_services.manifests import yaml_scalars


class _Dumper(yaml.CSafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if _stays_text(data) else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper)


def _stays_text(text: str) -> bool:
    try:
        return yaml_scalars.plain(text) == text
    except ValueError:
        return False
