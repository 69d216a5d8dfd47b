"""The commands, the controller and an agent, on a real server. tests/jobs has the slow checks."""

import json
import os

import anyio
import pytest

from asched import Client
from asched.bus.client import Binding, NotFoundError
from asched.bus.jetstream.connection import Access, connect
from asched.bus.jetstream.errors import FencedError
from asched.bus.jetstream.streams import info
from asched.bus.messages import Metadata, Target
from asched.bus.names import Names
from asched.workloads.managed.rows import Meeting
from asched_services.controller import journal
from asched_services.controller.journal import Journal
from tests.managed.bench import workload
from tests.support.commands import asched, saved
from tests.support.nats import Server
from tests.support.services import PATIENCE_S, Deployment, Process

pytestmark = pytest.mark.server

TOKEN = "sesame"


class Site:
    def __init__(self, deployment, folder):
        self.deployment = deployment
        self.folder = folder
        self.env = {"ASCHED_NATS": deployment.server.url, "ASCHED_PREFIX": deployment.prefix, "ASCHED_TOKEN": TOKEN}

    def run(self, *arguments, status=0):
        return asched(*arguments, status=status, env=self.env | {"ASCHED_TIMEOUT": str(PATIENCE_S)})

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "-o", "json").stdout)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Server(f"authorization {{ token: {TOKEN} }}") as server, Deployment(server, "--token", TOKEN) as deployment:
        site = Site(deployment, tmp_path_factory.mktemp("site"))
        options = ["agent", "here", "--cpu", "4", "--gpus", "0", "--runtime", "none", "--output-mb", "1"]
        env = site.env | {"PATH": os.environ["PATH"], "ASCHED_DATA": str(site.folder), "OTHER_LOGIN": TOKEN}
        deployment.start("controller")
        deployment.start_all()
        deployment.processes.append(Process("agent", options, env, site.folder / "agent.log", None, False))
        yield site


def test_each_index_of_an_array_runs_once_and_its_output_can_be_read(site):
    script = 'echo "task $JOB_COMPLETION_INDEX"; echo $JOB_COMPLETION_INDEX >>"$0"'
    site.run("submit", "--name", "sweep", "--array", "3-7%2", "--wait", "--", "sh", "-c", script, site.folder / "ran")
    assert sorted((site.folder / "ran").read_text().split()) == list("34567")
    lines = [line.split(" ", 1) for line in site.run("logs", "sweep").stdout.splitlines()]
    assert [text for _, text in lines] == [f"task {index}" for index in range(3, 8)]
    assert site.run("logs", lines[1][0].strip("[]")).stdout == "task 4\n"
    assert site.json("get", "jobs", "sweep")["status"]["completedIndexes"] == "3-7"
    assert site.run("get", "jobs", "sweep").stdout.split()[7:10] == ["sweep", "Complete", "5/5"]
    assert "another Job has this name" in site.run("submit", "--name", "sweep", "true", status=2).stderr


def test_status_names_the_controller(site):
    site.run("get", "jobs")  # It answers only once it is active.
    process = site.json("status")["leaders"]["controller"]
    assert f"-{site.deployment.active('controller').pid}-" in process
    assert ["controller", process] in map(str.split, site.run("status").stdout.splitlines())


def test_arguments_arrive_unchanged_and_reach_nothing_but_the_node(site):
    words = [
        "a  b",
        "'single' \"double\"",
        "$(touch x) `id` $(PATH) $HOME",
        "",
        "*",
        "--wait",
        "é\n\\n;",
        "mellon",
    ]
    site.run("submit", "--name", "words", "--wait", "--", "printf", "<%s>", *words)
    assert site.run("logs", "job/words").stdout == "".join(f"<{word}>" for word in words)
    assert "mellon" not in json.dumps([site.json("get", "jobs"), site.json("get", "pods")])
    stored = [path for path in site.deployment.server.store.rglob("*.blk") if b"mellon" in path.read_bytes()]
    assert {path.parts[-3].rpartition("_")[2] for path in stored} == {"JOURNAL"}


def test_a_task_has_its_variables_and_not_the_agents_login(site):
    site.run("submit", "--name", "env", "--env", "odd.name=a=b", "--wait", "env")
    printed = site.run("logs", "env").stdout
    assert {"odd.name=a=b", "JOB_COMPLETION_INDEX=0", "CUDA_VISIBLE_DEVICES="} <= set(printed.splitlines())
    assert TOKEN not in printed


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["sh", "-c", "exit 7"], "Error: exit status 7"), (["exit"], "StartError: No such file or directory: 'exit'")],
)
def test_waiting_fails_with_the_cause_of_the_task_that_failed(site, words, cause):
    assert f"on here: {cause}" in site.run("submit", "--wait", *words, status=1).stderr


def test_only_the_latest_output_is_kept(site):
    site.run("submit", "--name", "loud", "--wait", "seq", "400000")
    result = site.run("logs", "loud")
    whole = "".join(f"{number}\n" for number in range(1, 400_001))
    assert whole.endswith(result.stdout)
    assert 1 << 19 <= len(result.stdout) <= 1 << 20
    assert f"{len(whole) - len(result.stdout):,} earlier bytes" in result.stderr
    assert site.run("logs", "loud", "--tail", 2).stdout == "399999\n400000\n"


@pytest.mark.anyio
async def test_only_its_node_gets_a_command_and_deleting_its_file_lets_a_task_clean_up(site):
    script = 'trap "echo cleaned >$0; exit" TERM; echo begun >$0; sleep 100 & wait'
    mark = site.folder / "mark"
    file = saved(site.folder / "job.yaml", workload("Job", container={"command": ["sh", "-c", script, str(mark)]}))
    assert "1 bound" in (await anyio.to_thread.run_sync(site.run, "apply", "--managed", "--wait", "-f", file)).stdout
    async with Client(site.deployment.server.url, prefix=site.deployment.prefix, token=TOKEN) as client:
        [pod] = (await client.pods(labels="app=work")).items
        assert (await client.workloads.assignment(pod)).command.command[0] == "sh"
        claimed = Metadata("default", pod.metadata.name, pod.metadata.uid, pod.metadata.annotations)
        with pytest.raises(NotFoundError):
            await client.workloads.assignment(Binding(claimed, Target("elsewhere")))
    site.deployment.wait("the task to begin", mark.exists)
    assert "job/work deleted" in (await anyio.to_thread.run_sync(site.run, "delete", "-f", file)).stdout
    site.deployment.wait("the task to clean up", lambda: mark.read_text() == "cleaned\n")


def test_a_job_that_is_not_managed_warns_of_each_field_that_has_no_effect(site):
    job = workload("Job", "once", completions=8, parallelism=3, backoffLimit=2, pod={"nodeSelector": {"no": "where"}})
    warnings = site.run("apply", "-f", saved(site.folder / "once.yaml", job)).stderr.splitlines()
    assert [line.split(": ")[-2] for line in warnings if line.endswith("has no effect without --managed")] == [
        "spec.completions",
        "spec.backoffLimit",
        "spec.template.spec.containers[0].command",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("submit", "Give a command"),
        ("submit --cpu much true", "--cpu: 'much' is not a quantity"),
        ("submit --gpus 1.5 true", "--gpus: '1.5' is neither"),
        ("submit --array 9-1 true", "--array: '9-1' is not a list"),
        ("submit --array 0-999999999 true", "more than the limit"),
        ("submit --array 0-1 --gang 2 true", "not both"),
        ("submit --time nan true", "--time"),
        ("submit --name A_b true", "--name: 'A_b' must be"),
        ("submit --queue a/b true", "--queue"),
        ("agent here --memory lots", "--memory: 'lots' is not a quantity"),
        ("agent ../here", "NAME: '../here' must be"),
        ("credentials node a.*", "NAME: 'a.*' must be"),
    ],
)
def test_a_bad_option_is_named(site, arguments, message):
    env = site.env | {"ASCHED_RUNTIME": "none", "ASCHED_GPUS": "0", "ASCHED_DATA": str(site.folder)}
    assert message in asched(*arguments.split(), status=2, env=env).stderr


@pytest.mark.anyio
async def test_the_journal_stays_small_drops_half_a_step_and_fences_out_its_earlier_writer(site, monkeypatch):
    monkeypatch.setattr(journal, "_LEAST_GROWTH_BYTES", 1000)
    monkeypatch.setattr(journal, "_ENTRY_BYTES", 300)
    names = Names("journalled")
    async with connect(Access(site.deployment.server.url, token=TOKEN), name="test") as connection:
        first = Journal(connection, names, "first", 1)
        await first.open()
        rows = {}
        for step in range(60):
            row = rows[step] = Meeting(str(step), step, "here", 1, 0)
            gone = {rows.pop(step - 5).key: None} if step >= 5 else {}
            await first.store({row.key: row} | gone, step, rows.values)
        await first._append_entry({row.key: journal._REMOVED}, 99, more=True)
        assert (await info(connection, names.journal_stream)).messages < 20
        for writer in ("second", "third"):
            assert await Journal(connection, names, writer, 1).open() == (list(rows.values()), 59)
        with pytest.raises(FencedError):
            await first.store({row.key: None}, 60, rows.values)
