"""Runs `asched` in this process, on manifests saved to files."""

import json

import yaml
from click.testing import CliRunner

from asched_services.cli import main


def asched(*args, status=0, **options):
    """click's Result, once the exit status is as expected. `options` are those of `CliRunner.invoke`."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def asched_json(*args, **options):
    return json.loads(asched(*args, "-o", "json", **options).stdout)


def saved(path, *manifests):
    path.write_text(yaml.dump_all(manifests, Dumper=yaml.CSafeDumper))
    return path
