import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from msgspec import inspect

from asched.config.configuration import ConfigurationError, load_configuration
from asched.config.schema import ConfigurationSchema
from asched.plugins.registry import PLUGINS
from asched.scheduler import Scheduler

MANUAL = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
VERSION = "kubescheduler.config.k8s.io/v1"
FILTERS = [
    "NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit",
    "VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone", "PodTopologySpread", "InterPodAffinity",
    "DynamicResources", "NodeDeclaredFeatures",
]  # fmt: skip
WEIGHTS = {
    "TaintToleration": 3, "NodeAffinity": 2, "NodeResourcesFit": 1, "VolumeBinding": 1, "PodTopologySpread": 2,
    "InterPodAffinity": 2, "DynamicResources": 1, "NodeResourcesBalancedAllocation": 1, "ImageLocality": 1,
}  # fmt: skip


def on(*names, off=(), **weights):
    enabled = [{"name": name} for name in names] + [{"name": name, "weight": each} for name, each in weights.items()]
    return {"enabled": enabled, "disabled": [{"name": name} for name in off]}


def with_plugins(**points):
    return {"profiles": [{"plugins": points}]}


def with_args(name, args, **points):
    return {"profiles": [{"plugins": points, "pluginConfig": [{"name": name, "args": args}]}]}


def default_of(source):
    return load_configuration(source).profiles["default-scheduler"]


def filters_of(profile):
    *configured, last = [plugin.name for plugin in profile.filters]
    assert last == "Devices"
    return configured


def weights_of(profile):
    return {plugin.name: weight for plugin, weight in profile.scorers}


def but(names, *left_out):
    return [name for name in names if name not in left_out]


def errors_of(source):
    with pytest.raises(ConfigurationError) as raised:
        load_configuration(source)
    assert str(raised.value).splitlines() == [str(error) for error in raised.value.errors]
    return [(error.field, error.cause) for error in raised.value.errors]


@pytest.mark.parametrize("source", [None, {}, {"profiles": None}, {"profiles": []}, {"parallelism": 4}])
def test_without_profiles_there_are_four_and_an_alias(source):
    profiles = load_configuration(source).profiles
    assert set(profiles) == {"default-scheduler", "asched", "asched-pack", "asched-batch", "asched-classic"}
    assert profiles["asched"] is profiles["default-scheduler"]
    assert all(filters_of(each) == FILTERS and each.gates and each.preempts for each in profiles.values())
    assert weights_of(profiles["asched"]) == weights_of(profiles["asched-pack"]) == WEIGHTS
    assert weights_of(profiles["asched-classic"]) == {
        "ImageLocalityPriority": 1,
        "LeastRequestedPriority": 1,
        "BalancedResourceAllocation": 1,
        "SelectorSpreadPriority": 1,
        "DumbSpreadingPriority": 1,
    }


@pytest.mark.parametrize(("name", "chosen"), [("asched", "a-idle"), ("asched-pack", "b-busy")])
def test_the_packing_profile_fills_a_node_whose_gpus_are_in_use(name, chosen):
    def pod(pod_name, requests, **spec):
        containers = [{"image": "app", "resources": {"limits": requests}}]
        return {"kind": "Pod", "metadata": {"name": pod_name}, "spec": {"containers": containers, **spec}}

    scheduler, small = Scheduler(), {"cpu": "10m", "memory": "10Mi"}
    for node in ("a-idle", "b-busy"):
        allocatable = {"cpu": 8, "memory": "8Gi", "pods": 9, "nvidia.com/gpu": 8}
        scheduler.apply({"kind": "Node", "metadata": {"name": node}, "status": {"allocatable": allocatable}})
    scheduler.apply(pod("running", {"cpu": 1, "memory": "1Gi", "nvidia.com/gpu": 4}, nodeName="b-busy"))
    with_gpu = scheduler.explain(pod("new", small | {"nvidia.com/gpu": 1}, schedulerName=name))
    assert max(with_gpu.totals, key=with_gpu.totals.get) == chosen
    without = scheduler.explain(pod("new", small, schedulerName=name))
    assert (with_gpu.totals["b-busy"] > without.totals["b-busy"]) == (name == "asched-pack")


@pytest.mark.parametrize(
    ("profiles", "names"),
    [
        ([{}], {"default-scheduler": "default-scheduler", "asched": "default-scheduler"}),
        ([None], {"default-scheduler": "default-scheduler", "asched": "default-scheduler"}),
        ([{"schedulerName": "Batch"}], {"Batch": "Batch"}),
        (
            [{"schedulerName": "asched"}, {"schedulerName": "default-scheduler"}],
            {"asched": "asched", "default-scheduler": "default-scheduler"},
        ),
    ],
)
def test_a_files_profiles_replace_the_built_in_ones(profiles, names):
    assert {key: each.name for key, each in load_configuration({"profiles": profiles}).profiles.items()} == names


@pytest.mark.parametrize(
    ("points", "filters"),
    [
        pytest.param({"filter": on(off=["NodePorts"])}, but(FILTERS, "NodePorts"), id="disabled at the point"),
        pytest.param({"multiPoint": on(off=["NodePorts"])}, but(FILTERS, "NodePorts"), id="disabled everywhere"),
        pytest.param({"score": on(off=["*"])}, FILTERS, id="another point changes nothing"),
        pytest.param({"multiPoint": on("VolumeZone")}, FILTERS, id="listed again at multiPoint keeps its place"),
        pytest.param({"multiPoint": on(off=["EBSLimits"])}, FILTERS, id="a retired plugin may be disabled"),
        pytest.param(
            {"multiPoint": on("NodeName", off=["NodeName"])},
            [*but(FILTERS, "NodeName"), "NodeName"],
            id="disabled and enabled at multiPoint goes last",
        ),
        pytest.param(
            {"filter": on("NodeName", "VolumeZone", "NodePorts", off=["NodeName"])},
            ["VolumeZone", "NodePorts", *but(FILTERS, "VolumeZone", "NodePorts", "NodeName"), "NodeName"],
            id="listed again at the point goes first, or last if also disabled",
        ),
        pytest.param(
            {"filter": on("NodePorts", "NodeName", off=["*"])}, ["NodePorts", "NodeName"], id="* at the point"
        ),
        pytest.param(
            {"multiPoint": on("PrioritySort", "NodePorts", "DefaultBinder", off=["*"]), "filter": on("NodeName")},
            ["NodePorts", "NodeName"],
            id="* at multiPoint",
        ),
    ],
)
def test_filters_run_in_kube_schedulers_order(points, filters):
    assert filters_of(default_of(with_plugins(**points))) == filters


@pytest.mark.parametrize(
    ("points", "weights"),
    [
        ({"score": on(ImageLocality=5)}, WEIGHTS | {"ImageLocality": 5}),
        ({"multiPoint": on(ImageLocality=5)}, WEIGHTS | {"ImageLocality": 5}),
        ({"multiPoint": on("TaintToleration")}, WEIGHTS | {"TaintToleration": 1}),
        ({"score": on(TaintToleration=0)}, WEIGHTS | {"TaintToleration": 1}),
        ({"multiPoint": on(NodeAffinity=9), "score": on("NodeAffinity")}, WEIGHTS | {"NodeAffinity": 1}),
        ({"filter": on(NodeAffinity=9)}, WEIGHTS),
        ({"multiPoint": on(DumbSpreadingPriority=4)}, WEIGHTS | {"DumbSpreadingPriority": 4}),
        ({"multiPoint": on(NodeAffinity=9), "score": on(ImageLocality=2, off=["*"])}, {"ImageLocality": 2}),
        ({"score": {"enabled": None, "disabled": None}, "filter": None}, WEIGHTS),
    ],
)
def test_the_most_specific_listing_gives_the_weight(points, weights):
    assert weights_of(default_of(with_plugins(**points))) == weights


@pytest.mark.parametrize(
    ("source", "gates", "preempts"),
    [
        (with_plugins(preEnqueue=on(off=["*"])), False, True),
        (with_plugins(multiPoint=on(off=["SchedulingGates"])), False, True),
        (with_plugins(postFilter=on(off=["DefaultPreemption"])), True, False),
        ({"disablePreemption": True}, True, False),
    ],
)
def test_gates_and_preemption_can_be_turned_off(source, gates, preempts):
    profile = default_of(source)
    assert (profile.gates, profile.preempts) == (gates, preempts)


def test_a_plugin_has_one_instance_per_profile():
    profiles = load_configuration().profiles
    default, pack = profiles["asched"], profiles["asched-pack"]
    assert default.filters[2] is default.scorers[0][0] is not pack.filters[2]


def settings_of(source):
    loaded = load_configuration(source)
    times = loaded.initial_backoff_s, loaded.max_backoff_s, loaded.max_unschedulable_s, loaded.bind_timeout_s
    return *times, loaded.qps, loaded.burst


def test_settings_have_kube_schedulers_defaults():
    assert (
        settings_of(None) == settings_of({"clientConnection": {"qps": 0, "burst": None}}) == (1, 10, 60, 600, 50, 100)
    )


def test_settings_are_read_and_seconds_may_be_fractions():
    source = {
        "podInitialBackoffSeconds": 0.25,
        "podMaxBackoffSeconds": 0.25,
        "podMaxInUnschedulablePodsSeconds": 5,
        "bindTimeoutSeconds": 1.5,
        "clientConnection": {"qps": -1, "burst": 7},
    }
    assert settings_of(source) == (0.25, 0.25, 5, 1.5, math.inf, 7)


@pytest.mark.parametrize(
    "source",
    [
        {"apiVersion": VERSION, "kind": "KubeSchedulerConfiguration", "extenders": []},
        {"leaderElection": {"leaderElect": False, "leaseDuration": "15s"}, "enableProfiling": False},
        {"delayCacheUntilActive": True, "percentageOfNodesToScore": 100, "podMaxBackoffSeconds": 20},
        {"clientConnection": {"kubeconfig": "scheduler.conf", "contentType": "application/json"}},
        {"profiles": [{"percentageOfNodesToScore": 5, "plugins": None, "pluginConfig": None}]},
        with_plugins(score=on(ImageLocality=1, TaintToleration=3)),
        with_args("InterPodAffinity", None),
        with_args(
            "InterPodAffinity", {"apiVersion": VERSION, "kind": "InterPodAffinityArgs", "hardPodAffinityWeight": 1}
        ),
        with_args("NodeLabelPriority", {"label": "not-enabled"}),
        with_args("NodeAffinity", {"addedAffinity": {}}),
        with_args("VolumeBinding", {"bindTimeoutSeconds": 5}),
        # From `kube-scheduler --write-config-to`, v1.34.3.
        yaml.safe_load(Path(__file__).with_name("written-config.yaml").read_text()),
    ],
)
def test_what_changes_no_decision_is_accepted_and_keeps_the_digest(source):
    assert load_configuration({"profiles": [{}]} | source).digest == load_configuration({"profiles": [{}]}).digest


def test_whatever_changes_decisions_changes_the_digest():
    sources = [
        None,
        {"disablePreemption": True},
        {"profiles": [{"schedulerName": "other"}]},
        with_plugins(),
        with_plugins(score=on(ImageLocality=2)),
        with_plugins(filter=on("NodePorts")),
        with_plugins(preEnqueue=on(off=["*"])),
        with_args("ImageLocality", {"literalNames": True}),
        with_args("NodeResourcesBalancedAllocation", {"resources": [{"name": "cpu"}]}),
        with_args("NodeResourcesFit", {"ignoredResources": ["example.com/a"]}),
        with_args("NodeResourcesFit", {"ignoredResourceGroups": ["example.com"]}),
        *(
            with_args("NodeResourcesFit", {"scoringStrategy": strategy})
            for strategy in (
                {"type": "MostAllocated"},
                {"resources": [{"name": "cpu", "weight": 2}, {"name": "memory"}]},
                {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": [{"score": 1}]}},
                {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": [{"score": 2}]}},
            )
        ),
        *(
            with_args("NodeAffinity", {"addedAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}})
            for key in "ab"
            for term in [{"weight": 1, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}]
        ),
    ]
    assert len({load_configuration(source).digest for source in sources}) == len(sources)


def test_the_digest_is_the_same_in_another_process():
    code = "from asched.config.configuration import load_configuration as load; print(load().digest)"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert printed.strip() == load_configuration().digest


SETS, ARGS = "profiles[0].plugins", "profiles[0].pluginConfig[0].args"
SPREAD = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}


@pytest.mark.parametrize(
    ("source", "field", "nearest"),
    [
        ({"profile": []}, "profile", "profiles"),
        ({"leaderElection": {"leaderelect": True}}, "leaderElection.leaderelect", "leaderElect"),
        (with_plugins(multipoint={}), f"{SETS}.multipoint", "multiPoint"),
        (with_plugins(score={"enable": []}), f"{SETS}.score.enable", "enabled"),
        (with_plugins(score=on("ImageLocalty")), f"{SETS}.score.enabled[0].name", "ImageLocality"),
        (with_plugins(filter=on(off=["nodeports"])), f"{SETS}.filter.disabled[0].name", "NodePorts"),
        (with_args("NodeResourceFit", {}), "profiles[0].pluginConfig[0].name", "NodeResourcesFit"),
        (with_args("NodeResourcesFit", {"scoringStrategy": {"typ": None}}), f"{ARGS}.scoringStrategy.typ", "type"),
        (
            with_args("NodeResourcesFit", {"scoringStrategy": {"type": "MostAlocated"}}),
            f"{ARGS}.scoringStrategy.type",
            "MostAllocated",
        ),
        (
            with_args(
                "PodTopologySpread", {"defaultingType": "List", "defaultConstraints": [SPREAD | {"minDomain": 1}]}
            ),
            f"{ARGS}.defaultConstraints[0].minDomain",
            "minDomains",
        ),
        (
            with_args("NodeAffinity", {"addedAffinity": {"requiredDuringScheduling": {}}}),
            f"{ARGS}.addedAffinity.requiredDuringScheduling",
            "requiredDuringSchedulingIgnoredDuringExecution",
        ),
    ],
)
def test_a_misspelling_is_named_with_the_nearest_word(source, field, nearest):
    ((found, cause),) = errors_of(source)
    assert found == field
    assert cause.endswith(f"did you mean {nearest}?")


@pytest.mark.parametrize(
    ("source", "field", "cause"),
    [
        ([], "", "expected a mapping"),
        ({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "apiVersion", f"use {VERSION}"),
        ({"kind": "Policy"}, "kind", "KubeSchedulerConfiguration"),
        ({"extenders": [{"filterVerb": "filter"}]}, "extenders", "not supported"),
        ({"\n": 1}, "\\n", "unknown key"),
        ({"podInitialBackoffSeconds": 0}, "podInitialBackoffSeconds", "> 0"),
        ({"podInitialBackoffSeconds": 11}, "podMaxBackoffSeconds", "at least podInitialBackoffSeconds"),
        ({"podInitialBackoffSeconds": 11, "podMaxBackoffSeconds": "20s"}, "podMaxBackoffSeconds", "got str"),
        ({"podInitialBackoffSeconds": "1ms", "podMaxBackoffSeconds": 0.5}, "podInitialBackoffSeconds", "got str"),
        ({"podMaxBackoffSeconds": math.inf}, "podMaxBackoffSeconds", "<="),
        ({"bindTimeoutSeconds": math.nan}, "bindTimeoutSeconds", "> 0"),
        ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore", "<= 100"),
        ({"profiles": [{"percentageOfNodesToScore": -1}]}, "profiles[0].percentageOfNodesToScore", ">= 0"),
        ({"profiles": {"schedulerName": "a"}}, "profiles", "expected array"),
        ({"profiles": [{"schedulerName": "a"}, {}]}, "profiles[1].schedulerName", "is required"),
        ({"profiles": [{"schedulerName": "a"}] * 2}, "profiles[1].schedulerName", "earlier profile"),
        (with_plugins(score={"enabled": ["ImageLocality"]}), f"{SETS}.score.enabled[0]", "expected a mapping"),
        (with_plugins(score={"enabled": [{"weight": 2}]}), f"{SETS}.score.enabled[0].name", "is required"),
        (with_plugins(score=on(ImageLocality=-1)), f"{SETS}.score.enabled[0].weight", ">= 0"),
        (with_plugins(score=on("*")), f"{SETS}.score.enabled[0].name", "only under disabled"),
        (with_plugins(score=on("NodePorts")), f"{SETS}.score.enabled[0].name", "does not run at score"),
        (with_plugins(score=on("SelectorSpread")), f"{SETS}.score.enabled[0].name", "use PodTopologySpread"),
        (with_plugins(multiPoint=on("NodeName", "NodeName")), f"{SETS}.multiPoint.enabled[1].name", "twice"),
        (with_plugins(queueSort=on(off=["*"])), SETS, "PrioritySort must be enabled"),
        (with_plugins(multiPoint=on(off=["DefaultBinder"])), SETS, "DefaultBinder must be enabled"),
        (
            with_plugins(score=on("NodeLabelPriority")),
            "profiles[0].pluginConfig[NodeLabelPriority].args.label",
            "required",
        ),
        ({"profiles": [{"pluginConfig": [{"name": "NodeName"}] * 2}]}, "profiles[0].pluginConfig[1].name", "twice"),
        (with_args("NodeName", {"x": 1}), f"{ARGS}.x", "unknown key"),
        (with_args("NodeAffinity", {"kind": "NodeResourcesFitArgs"}), f"{ARGS}.kind", "NodeAffinityArgs"),
        (with_args("InterPodAffinity", {"hardPodAffinityWeight": 101}), f"{ARGS}.hardPodAffinityWeight", "0 to 100"),
        (with_args("NodeLabelPriority", {"label": 7}), f"{ARGS}.label", "got int"),
        (with_args("PodTopologySpread", {"defaultConstraints": [SPREAD]}), f"{ARGS}.defaultingType", "must be List"),
        (with_args("VolumeBinding", {"shape": [{}, {}]}), f"{ARGS}.shape", "must rise"),
    ],
)
def test_one_fault_is_one_error_with_its_field(source, field, cause):
    ((found_field, found_cause),) = errors_of(source)
    assert found_field == field
    assert cause in found_cause


def test_all_errors_are_reported_together():
    strategy = {"type": 5, "resources": [{"name": "cpu", "weight": 101, "wieght": 1}]}
    source = with_args("NodeResourcesFit", {"scoringStrategy": strategy}, score=on("Nope", ImageLocality="2"))
    assert sorted(field for field, _ in errors_of(source | {"parallelism": 0, "extenders": [{}]})) == [
        "extenders",
        "parallelism",
        f"{ARGS}.scoringStrategy.resources[0].weight",
        f"{ARGS}.scoringStrategy.resources[0].wieght",
        f"{ARGS}.scoringStrategy.type",
        f"{SETS}.score.enabled[0].name",
        f"{SETS}.score.enabled[1].weight",
    ]


USER_MODULE = """
from asched.framework.plugin import Args
from asched.framework.plugin import FrameworkPlugin

class LoadArgs(Args, frozen=True):
    most_load: float = 0.8

class Load(FrameworkPlugin):
    name, points, args_type = "Load", ("filter", "score"), LoadArgs

    def __init__(self, args):
        self.headroom = 1 / args.most_load

class Nameless(FrameworkPlugin):
    points = ("score",)

class Impostor(Load):
    name = "NodePorts"
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Two packages as an installer leaves them."""
    (tmp_path / "site_rules.py").write_text(USER_MODULE)
    (tmp_path / "site_broken.py").write_text("raise RuntimeError('no licence')")
    offers = {
        "one": "Load = site_rules:Load\nNodePorts = site_broken:X\nBroken = site_broken:X\nShared = site_rules:Load",
        "two": "Shared = site_rules:Impostor",
    }
    for package, lines in offers.items():
        folder = tmp_path / f"{package}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[asched.plugins]\n{lines}\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("site_rules", None)


@pytest.mark.parametrize("enabled_as", ["Load", "site_rules:Load"])
@pytest.mark.parametrize("configured_as", ["Load", "site_rules:Load"])
def test_a_users_plugin_is_found_by_entry_point_or_import_path(installed, enabled_as, configured_as):
    profile = default_of(with_args(configured_as, {"mostLoad": 0.5}, multiPoint=on(**{enabled_as: 4})))
    assert (filters_of(profile), weights_of(profile)) == ([*FILTERS, "Load"], WEIGHTS | {"Load": 4})
    assert profile.filters[-2].headroom == 2


def test_an_entry_point_cannot_replace_a_built_in_plugin(installed):
    assert type(default_of(with_plugins(filter=on("NodePorts"))).filters[0]) is PLUGINS["NodePorts"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Lode", "unknown plugin 'Lode'"),
        ("Loads", "did you mean Load?"),
        ("Broken", "cannot load 'site_broken:X': RuntimeError('no licence')"),
        ("Shared", "site_rules:Impostor, site_rules:Load"),
        ("site_rules.Load", "package.module:Class"),
        ("site_absent:Load", "No module named"),
        ("site_rules:Absent", "has no attribute"),
        ("site_rules:LoadArgs", "not a subclass"),
        ("site_rules:Nameless", "must set name"),
        ("site_rules:Impostor", "as another plugin is"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_says_why(installed, name, cause):
    ((field, found),) = errors_of(with_plugins(multiPoint=on(name)))
    assert field == f"{SETS}.multiPoint.enabled[0].name"
    assert cause in found


@pytest.mark.parametrize(
    ("args", "cause"), [({"mostload": 1}, "did you mean mostLoad?"), ({"mostLoad": 0}, "Load could not start: ZeroDiv")]
)
def test_a_users_plugin_has_its_args_checked(installed, args, cause):
    ((_, found),) = errors_of(with_args("Load", args, score=on("Load")))
    assert cause in found


def test_a_file_for_a_newer_kube_scheduler_loads():
    newer = on("NodeDeclaredFeatures", "GangScheduling", "TopologyPlacementGenerator", PodGroupPodsCount=1)
    points = {"multiPoint": newer, "score": on("DynamicResources"), "placementScore": on("NodeResourcesFit")}
    profile = default_of(with_args("DynamicResources", {"bindingTimeout": "10m"}, **points))
    assert (filters_of(profile), weights_of(profile)) == (FILTERS, WEIGHTS)


def test_the_manuals_examples_load():
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for example in examples:
        assert load_configuration(yaml.safe_load(example)).digest != load_configuration().digest


def keys_of(info):
    """Down to where a pod's own syntax takes over."""
    if isinstance(info, inspect.CollectionType):
        yield from keys_of(info.item_type)
    elif isinstance(info, inspect.StructType):
        for field in info.fields:
            yield field.encode_name
            yield from keys_of(field.type)


def test_the_manual_names_every_key_and_plugin():
    schemas = [ConfigurationSchema, *(plugin.args_type for plugin in PLUGINS.values())]
    words = {*PLUGINS, *(key for schema in schemas for key in keys_of(inspect.type_info(schema)))}
    assert words - set(re.findall(r"\w+", MANUAL)) == set()
