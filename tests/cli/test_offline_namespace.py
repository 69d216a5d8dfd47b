import pytest

from tests.support.commands import asched_json, saved
from tests.support.manifests import node, pod


def web(replicas, **metadata):
    containers = [{"name": "web", "image": "web:1", "resources": {"requests": {"cpu": "1"}}}]
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {"kind": "StatefulSet", "metadata": {"name": "web", **metadata}, "spec": spec}


@pytest.fixture
def files(tmp_path):
    dump = saved(
        tmp_path / "dump.yaml", node("edge", cpu="8"), web(1, namespace="shop"), pod("probe", namespace="ops", cpu="1")
    )
    return "-f", dump, "-f", saved(tmp_path / "release.yaml", web(2))


def test_a_release_without_namespaces_changes_the_workload_in_the_namespace_given(files):
    result = asched_json("simulate", *files, "-n", "shop")
    assert sorted(each["pod"] for each in result["bindings"]) == ["ops/probe", "shop/web-0", "shop/web-1"]


@pytest.mark.parametrize("name", ["web", "web-0", "sts/web", "shop/web"])
def test_how_many_looks_in_the_namespace_given(files, name):
    assert asched_json("simulate", *files, "-n", "shop", "--how-many", name)["capacity"]["count"] == 5


def test_the_pod_that_how_many_reads_from_a_file_gets_the_namespace_given(files):
    capacity = asched_json("simulate", *files, "-n", "shop", "--how-many", files[-1])["capacity"]
    assert capacity["pod"].startswith("shop/")


def test_explain_finds_a_pod_of_a_release_without_namespaces(files):
    report = asched_json("explain", "web-1", *files, "-n", "shop")
    assert (report["pod"], report["node"]) == ("shop/web-1", "edge")
