"""kubectl's verbs, against real services. Each test has a namespace and nodes of its own."""

import re
import secrets
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path

import pytest

from asched.bus.client import Client
from tests.support import manifests as m
from tests.support.commands import asched, saved
from tests.support.services import PATIENCE_S

pytestmark = pytest.mark.server

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()
WEB = {"app": "web"}


class Site:
    """A node and a namespace, both called `name`."""

    def __init__(self, deployment):
        self.name = f"s{secrets.token_hex(4)}"
        self.outside = deployment.outside
        self.until = deployment.wait
        self.manifest = m.node(
            self.name, labels={"site": self.name}, resources={m.GPU: 2}, images={"a:1": 5, "b:1": 2048}
        )
        self._prefix = deployment.prefix
        self._env = {"ASCHED_NATS": deployment.server.url, "ASCHED_PREFIX": deployment.prefix}
        self._env |= {"ASCHED_TIMEOUT": str(PATIENCE_S), "ASCHED_NAMESPACE": self.name}
        self.send(self.manifest)

    def run(self, line, status=0):
        """In the line, `@` stands for the name."""
        result = asched(*shlex.split(line.replace("@", self.name)), status=status, env=self._env)
        return result.output.replace(self.name, "@")

    def pod(self, name, **more):
        return m.pod(name, namespace=self.name, nodeSelector={"site": self.name}, **more)

    def send(self, *items, subject=None):
        """Returns once they have taken effect, and any pod among them has been tried."""
        for item in items:
            inbox = "nodes" if subject or item["kind"] == "Node" else "pods"
            query = {"after": {inbox: self.outside.store(subject or inbox, item)}, "positionOnly": True}
            if item.get("kind") == "Pod":
                query |= {"namespace": self.name, "name": item["metadata"]["name"], "until": "Decided"}
            self.ask("pods", query | {"waitSeconds": 2})

    def ask(self, topic, query):
        def answered():
            reply = self.outside.request(f"{self._prefix}.query.{topic}", query)
            return reply if reply.get("kind") in ("List", "Fate") else None

        return self.until("an answer", answered)

    def report(self, manifest):
        self.send({"type": "STATUS", "object": manifest}, subject=f"reports.{self.name}")

    def end(self, name, phase="Failed"):
        self.report(m.manifest("Pod", name, namespace=self.name, status={"phase": phase}))

    def node(self):
        return next(iter(self.ask("nodes", {"name": self.name, "images": True})["items"]), None)

    def evictions(self):
        return self.outside.evictions(self.name)

    def meanwhile(self, line, act, status=0):
        """Runs the command while `act` plays the cluster's part."""
        with ThreadPoolExecutor(1) as pool:
            output = pool.submit(self.run, line, status)
            act()
            return output.result()

    def end_when_evicted(self, name):
        self.until(f"the eviction of {name}", lambda: name in dict(self.evictions()))
        self.end(name)


@pytest.fixture
def site(deployment):
    return Site(deployment)


def test_each_verb_changes_only_what_it_names(site):
    before = site.node()
    assert site.run("cordon @") + site.run("cordon node/@") == "node/@ cordoned\nnode/@ already cordoned\n"
    assert site.run("label node @ disk=ssd example.com/rack=4") == "node/@ labeled\n"
    assert site.run("taint nodes -l site=@ gpu=bad:NoSchedule gpu:NoExecute") == "node/@ tainted\n"
    changed = site.node()
    assert changed["metadata"]["labels"] == before["metadata"]["labels"] | {"disk": "ssd", "example.com/rack": "4"}
    taints = [{"key": "gpu", "value": "bad", "effect": "NoSchedule"}, {"key": "gpu", "effect": "NoExecute"}]
    assert (changed["spec"], changed["status"]) == ({"unschedulable": True, "taints": taints}, before["status"])
    site.send(site.pod("web"))
    assert site.run("uncordon -l site=@") == "node/@ uncordoned\n"
    assert site.run("label node/@ disk- example.com/rack-") == "node/@ unlabeled\n"
    assert site.run("taint node @ gpu-") == "node/@ untainted\n"
    assert site.node()["metadata"] == before["metadata"]
    assert site.outside.node_of("web", site.name) == site.name


def test_another_value_needs_overwrite(site):
    site.send(site.pod("web", labels=WEB))
    site.run("taint node @ gpu=bad:NoSchedule")
    lines = "label node @ new=1 site=x", "taint node @ gpu=worse:NoSchedule", "label pod web app=db"
    for line in lines:
        assert re.search("already has the value .*; add --overwrite", site.run(line, status=1))
    assert "new" not in site.node()["metadata"]["labels"]
    for line in lines:
        site.run(f"{line} --overwrite")
    assert site.run("get pods -l app=db -o name") == "pod/web\n"
    assert site.node()["spec"]["taints"][0]["value"] == "worse"


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("cordon @ absent", 1, "node absent not found"),
        ("cordon", 2, "Name a node"),
        ("label node @", 2, "Give a label"),
        ("label node a=b @", 2, "names must come before"),
        ("label node @ 'a b=c'", 2, "'a b' is not a key"),
        ("label service @ a=b", 2, "'service' is not one of node, pod"),
        ("taint node @ a=b", 2, "must be one of NoSchedule"),
        ("taint node @ a-", 1, "has no taint a"),
        ("drain @ --pod-selector '('", 2, "is not a selector"),
        ("delete pods", 2, "Name a pod"),
        ("delete pod ''", 2, "A name is empty"),
        ("delete pod absent", 1, "pod @/absent not found"),
        ("describe pod absent", 1, "pod @/absent not found"),
        ("wait pod absent --for=condition=Ready", 1, "not found"),
        ("wait node @ --for=condition=Happy", 2, "a condition is one of Ready"),
        ("wait node @ --for=condition=Ready=false --timeout 0", 1, "timed out waiting for the condition on node/@"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(site, line, status, text):
    before = site.node()
    assert text in site.run(line, status)
    assert site.node() == before


@pytest.mark.parametrize(
    ("meant", "verb"),
    [
        ({"spec": {"unschedulable": True}}, "asched cordon @"),
        ({"labels": {"disk": "ssd"}}, "asched label node @ disk=ssd"),
        ({"spec": {"taints": [m.taint("gpu")]}}, "asched taint node @ gpu:NoSchedule"),
        ({"status": {"allocatable": {"cpu": "4", "memory": "8Gi", m.GPU: 2}}}, "asched label node @ site-"),
    ],
)
def test_apply_stops_at_a_node_that_would_lose_capacity_or_labels(site, tmp_path, meant, verb):
    before = site.node()
    file = saved(tmp_path / "in.yaml", m.pod("web"), m.manifest("Node", site.name, **meant))
    assert f"did you mean `{verb}`?" in site.run(f"apply -f {file}", status=2)
    assert (site.node(), site.run("get pods")) == (before, "No pods found in namespace @.\n")
    site.run(f"apply -f {saved(file, m.manifest('Node', site.name, **meant))} --force")
    assert "site" not in site.node()["metadata"]["labels"]


def test_apply_puts_objects_in_the_namespace_and_takes_a_listed_node_back(site, tmp_path):
    site.run("label node @ kubernetes.io/os=linux beta.kubernetes.io/os=linux")  # `apply` would add them.
    before = site.node()
    file = saved(tmp_path / "in.yaml", before, m.pod("web", cpu="99"))
    site.run(f"apply -f {file} -n @-b")
    assert (site.run("get pods -n @-b -o name"), site.node()) == ("pod/web\n", before)
    assert "is not the namespace of this command" in site.run(f"apply -f {saved(file, site.pod('x'))} -n other", 2)


def test_delete_is_gentle_unless_now(site):
    site.send(
        *(site.pod(name, labels=WEB) for name in "abc"),
        site.pod("huge", cpu="99"),
        m.budget("b", WEB, namespace=site.name),
    )
    assert site.run("delete pod a huge").splitlines()[:2] == ["pod/a is stopping on @", "pod/huge deleted"]
    assert site.node()["status"]["podCount"] == 3
    assert site.meanwhile("wait pod/a --for=delete", lambda: site.end("a")) == "pod/a condition met\n"
    assert site.meanwhile("delete pod/b --wait", lambda: site.end_when_evicted("b")).endswith("pod/b deleted\n")
    assert site.run("delete -l app=web --now") == "pod/a deleted\npod/c deleted\n"
    assert site.node()["status"]["podCount"] == 0
    assert site.run("delete pdb b absent --ignore-not-found") == "poddisruptionbudget/b deleted\n"
    assert "its last state was Deleted" in site.run("get pod huge", status=1)


def test_one_query_tells_of_a_rejected_pod_a_rejected_update_and_a_deletion(site):
    def fate():
        return site.ask("fate", {"pod": f"{site.name}/web"})

    bad = site.pod("web", cpu="much")
    site.send(bad)
    assert (fate()["outcome"], fate()["rejection"]["field"]) == (
        "Rejected",
        "spec.containers[0].resources.requests[cpu]",
    )
    assert "'much' is not a quantity" in site.run("describe pod web")
    site.send(site.pod("web"), bad)
    assert (fate()["outcome"], fate()["node"]) == ("Bound", site.name)
    assert "Last Update:    rejected at" in site.run("describe pod web")
    site.outside.store("pods", {"kind": "PodList", "items": [bad, site.pod("web")]})
    site.send(site.pod("other"))
    assert "rejection" not in fate()
    site.run("delete pod web --now")
    assert (fate()["outcome"], fate()["node"]) == ("Deleted", site.name)


def test_describe_top_and_events_show_the_numbers(site):
    site.send(site.pod("web", cpu="3990m", resources={m.GPU: 1}), site.pod("huge", cpu="99"))
    site.outside.event("huge", namespace=site.name)
    header, row = map(str.split, site.run("top nodes -l site=@ --sort-by cpu").splitlines())
    assert (
        dict(zip(header, row, strict=True)).items() >= {"CPU": "3.99", "CPU%": "99%", "NVIDIA.COM/GPU%": "50%"}.items()
    )
    node = " ".join(site.run("describe node @").split())
    for part in ("site=@", "cpu 4 3.99 99%", "@ web Bound", "Images: NAME SIZE b:1 2Ki a:1 5"):
        assert part in node
    pod = " ".join(site.run("describe pod huge").split())
    for part in ("Status: Pending Reason: Unschedulable", "Requests: cpu=99", "Warning FailedScheduling"):
        assert part in pod
    assert site.run("get events").splitlines()[1].split()[1:4] == ["Warning", "FailedScheduling", "pod/huge"]
    assert site.run("get events web") == "No events found in namespace @.\n"


def test_wait_returns_when_the_condition_is_met_and_fails_when_it_cannot_be(site):
    assert site.meanwhile("wait pod a --for=create", lambda: site.send(site.pod("a"))) == "pod/a condition met\n"
    site.send(site.pod("b"))
    site.run("wait pods --all --for=condition=PodScheduled --timeout=1m")
    site.run(r"wait node @ '--for=jsonpath={.status.allocatable.nvidia\.com/gpu}=2'")
    site.meanwhile("wait pod a --for=condition=Ready", lambda: site.end("a", "Running"))
    site.end("a", "Succeeded")
    output = site.meanwhile("wait pod a b --for=jsonpath={.status.phase}=Succeeded", lambda: site.end("b"), status=1)
    assert "pod/a condition met" in output
    assert "pod/b has finished as Failed" in output


def test_a_drain_keeps_to_the_budget_leaves_daemons_and_waits(site):
    owner = {"ownerReferences": [{"kind": "DaemonSet", "name": "logs", "controller": True}]}
    site.send(m.budget("web", WEB, namespace=site.name, minAvailable=1), site.pod("logs", metadata=owner))
    site.send(
        site.pod("a", labels=WEB), site.pod("b", labels=WEB), m.node(f"{site.name}-2", labels={"site": site.name})
    )
    output = site.run("drain @ --ignore-daemonsets --timeout 1ms", status=1)
    assert "pod @/b waits: evicting it would violate the disruption budget web" in output
    assert "still has @/a, @/b" in output

    def replace_and_end():
        site.end_when_evicted("a")
        assert site.evictions() == [("a", "Drained")]
        site.send(site.pod("c", labels=WEB))
        site.end_when_evicted("b")

    assert site.meanwhile("drain @", replace_and_end).endswith("node/@ drained\n")
    assert site.run("drain @-2 --now --disable-eviction").endswith("pod/c evicted (1 of 1)\nnode/@-2 drained\n")
    assert "Bound" in site.run("get pod logs")


def recipe(site, index):
    """The first command of a recipe in the manual, and those that follow its comment."""
    section = MANUAL.partition("## Taking a machine out")[2]
    first, comment, *rest = (
        re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[index].replace("edge-7", "@").splitlines()
    )
    assert comment.startswith("#")
    return first.removeprefix("asched "), [line.removeprefix("asched ") for line in rest]


def test_the_recipe_for_taking_a_machine_out_and_putting_it_back(site):
    site.run("label node @ disk=ssd")
    before = site.node()
    drain, rest = recipe(site, 0)
    site.send(site.pod("web"))
    site.meanwhile(drain, lambda: site.end_when_evicted("web"))
    site.report(m.manifest("Node", site.name, status={"conditions": [{"type": "Ready", "status": "False"}]}))
    site.report(site.manifest | {"status": site.manifest["status"] | {"conditions": []}})
    site.send(site.pod("next"))
    assert "Unschedulable" in site.run("get pod next")
    site.run("delete pod next")
    for line in rest:
        site.run(line)
    assert site.node() == before
    site.send(site.pod("back"))
    assert site.outside.node_of("back", site.name) == site.name


def test_the_recipe_for_removing_a_machine(site):
    drain, rest = recipe(site, 1)
    site.send(site.pod("web"))
    site.meanwhile(drain, lambda: site.end_when_evicted("web"))
    for line in rest:
        site.run(line)
    site.send(site.pod("next"))
    assert site.node() is None
    assert [line.split()[:2] for line in site.run("get pods").splitlines()[1:]] == [
        ["next", "Unschedulable"],
        ["web", "Failed"],
    ]


def test_get_prints_the_list_and_then_each_change(site, monkeypatch):
    watch = Client.watch_pods

    async def scripted(client, **filters):
        steps = [lambda: site.end("web", "Running"), lambda: site.outside.delete(site.pod("web"))]
        async with aclosing(watch(client, **filters)) as batches:
            for step in steps:
                yield await anext(batches)
                step()
            yield await anext(batches)

    site.send(site.pod("web"))
    monkeypatch.setattr(Client, "watch_pods", scripted)
    rows = [line.split()[:3] for line in site.run("get pods -w --output-watch-events").splitlines()]
    assert rows[1:] == [["ADDED", "web", "Bound"], ["MODIFIED", "web", "Running"], ["DELETED", "web", "Deleted"]]
