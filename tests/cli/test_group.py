import json
import subprocess
import sys

import click
import pytest

from asched_services.cli import main
from tests.support.commands import asched, asched_json, saved
from tests.support.manifests import configuration, node, pod

PROGRAM = [sys.executable, "-m", "asched_services"]


def test_help_imports_nothing_heavy():
    run = subprocess.run([sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "simulate" in run.stdout
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "nats", "rich", "yaml"})


def test_the_version_is_printed():
    assert asched("--version").stdout.startswith("asched 0.")


@pytest.mark.parametrize(
    ("words", "offered"),
    [("asched si", ["simulate"]), ("asched simulate --dr", ["--drain", "--drain-zone"])],
)
def test_the_shell_completes_commands_and_options(words, offered):
    env = {"_ASCHED_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert asched(env=env).stdout.split() == [f"plain,{word}" for word in offered]


def test_options_are_read_from_variables_named_after_their_long_form(tmp_path):
    file = saved(tmp_path / "in.yaml", node("a"), pod("big", cpu="9"))
    env = {"ASCHED_FILENAME": str(file), "ASCHED_OUTPUT": "json", "ASCHED_FAIL_ON_PENDING": "1"}
    assert json.loads(asched("simulate", env=env, status=1).stdout)["pending"][0]["pod"] == "default/big"
    assert "Pending" in asched("simulate", "-o", "text", env=env, status=1).stdout


def test_the_options_of_nested_commands_have_variables_too():
    def options(command):
        yield from (each for each in command.params if isinstance(each, click.Option))
        for inner in getattr(command, "commands", {}).values():
            yield from options(inner)

    variables = {option.envvar for option in options(main.get_command(click.Context(main), "run"))}
    assert {"ASCHED_NATS", "ASCHED_METRICS_PORT"} <= variables
    assert None not in variables


def test_one_file_option_takes_all_that_a_glob_gives(tmp_path):
    files = saved(tmp_path / "a.yaml", node("a")), saved(tmp_path / "b.yaml", pod("web"))
    assert asched_json("simulate", "-f", *files)["bindings"] == [{"pod": "default/web", "node": "a"}]
    assert asched_json("explain", "-f", *files, "web")["node"] == "a"


@pytest.mark.parametrize("args", [["simulat"], ["simulate"], ["simulate", "-f", "nowhere.yaml"], ["explain"]])
def test_wrong_usage_or_input_exits_with_2(args):
    assert "Error: " in asched(*args, status=2).stderr


def test_every_fault_of_a_configuration_is_listed_with_its_line(tmp_path):
    config = saved(tmp_path / "c.yaml", configuration(podMaxBackoffSeconds="soon", profils=[]))
    lines = asched("simulate", "-f", "-", "--config", config, status=2).stderr.removeprefix("Error: ").splitlines()
    assert sorted(line.split(": ")[:2] for line in lines) == [
        [f"{config}:3", "podMaxBackoffSeconds"],
        [f"{config}:4", "profils"],
    ]


def test_a_reader_that_leaves_early_causes_no_traceback(tmp_path):
    file = saved(tmp_path / "in.yaml", node("a"), pod("web"))
    with subprocess.Popen([*PROGRAM, "simulate", "-f", file], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        run.stdout.close()
        assert run.stderr.read() == b""


def test_text_from_files_cannot_steer_the_terminal(tmp_path):
    hostile = "[red]x\x1b[2J"
    file = saved(tmp_path / "in.yaml", node("a"), pod("web"))
    printed = asched("simulate", "-f", file, "--drain", hostile, status=2, color=True).stderr
    assert "[red]x\\x1b[2J" in printed
    assert "\x1b[2J" not in printed
