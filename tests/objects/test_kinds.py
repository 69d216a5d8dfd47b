"""The registry of kinds, and what must agree with it."""

from pathlib import Path
from typing import get_args

import pytest
import yaml

from asched.objects.parse.kinds import KINDS, find_kind
from asched.state.records import Stored
from asched_services.bridge import paths

RBAC = Path(__file__).parents[2] / "services" / "deploy" / "kubernetes" / "rbac.yaml"


@pytest.mark.parametrize(
    ("name", "api_version", "record"),
    [
        pytest.param("ReplicaSet", "apps/v1", "ReplicaSet", id="its own version"),
        pytest.param("ReplicaSet", None, "ReplicaSet", id="no version"),
        pytest.param("ReplicaSet", "extensions/v1beta1", "ReplicaSet", id="an earlier group of Kubernetes"),
        pytest.param("Service", "serving.knative.dev/v1", None, id="a custom resource of the same name"),
        pytest.param("Secret", "v1", None, id="a kind that placement does not read"),
        pytest.param(["Pod"], "v1", None, id="a name that is no text"),
    ],
)
def test_a_kind_is_found_by_its_name_and_api_version(name, api_version, record):
    assert find_kind(name, api_version) is (record and KINDS[record])


def test_every_kind_can_be_stored():
    assert {each.__name__ for each in get_args(Stored)} >= KINDS.keys()


def test_the_bridge_may_watch_every_kind_and_no_other():
    [role] = [each for each in yaml.safe_load_all(RBAC.read_bytes()) if each["kind"] == "ClusterRole"]
    rules = [rule for rule in role["rules"] if rule["verbs"] == ["list", "watch"]]
    allowed = {(group, resource) for rule in rules for group in rule["apiGroups"] for resource in rule["resources"]}
    assert allowed == {(kind.group, paths.collection(record).rpartition("/")[2]) for record, kind in KINDS.items()}
