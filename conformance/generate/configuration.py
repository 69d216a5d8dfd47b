"""Scheduler configurations: scoring strategies, plugin sets and plugin arguments."""

from conformance.corpus import Json
from conformance.generate.affinity import REQUIRED, node_affinity
from conformance.generate.dice import Dice
from conformance.generate.labels import NODE_LABELS, expression
from conformance.generate.resources import GPU
from conformance.generate.spread import spread_constraints

SCORE_PLUGINS = [
    "TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity",
    "NodeResourcesBalancedAllocation", "ImageLocality",
]  # fmt: skip
FILTER_PLUGINS = [*SCORE_PLUGINS[:5], "NodePorts", "NodeUnschedulable"]


def fit_arguments(dice: Dice, strategy_type: str) -> Json:
    strategy: Json = {"type": strategy_type}
    if dice.chance(0.7):
        names = dice.some(["cpu", "memory"], 1, 2) + dice.some([GPU, "ephemeral-storage", "hugepages-2Mi"], 0, 2)
        strategy["resources"] = [{"name": name, **dice.maybe(0.85, weight=dice.randint(1, 7))} for name in names]
    if strategy_type == "RequestedToCapacityRatio":
        points = sorted(dice.some([0, 10, 35, 50, 80, 100], 2, 4))
        scores = dice.sample(range(11), len(points))
        shape = [{"utilization": point, "score": score} for point, score in zip(points, scores, strict=True)]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = dice.maybe(0.2, ignoredResources=[GPU]) | dice.maybe(0.2, ignoredResourceGroups=["example.com"])
    return {"scoringStrategy": strategy, **ignored}


def plugin_sets(dice: Dice) -> Json:
    names = dice.sample(SCORE_PLUGINS, 5)
    weighted = [{"name": name, **dice.maybe(0.85, weight=dice.randint(1, 9))} for name in names[:3]]
    off = [{"name": name} for name in names[3 : dice.randint(4, 5)]]
    sets: list[Json] = [
        {"score": {"enabled": weighted}}, {"multiPoint": {"enabled": weighted}},
        {"score": {"enabled": weighted, "disabled": off}}, {"multiPoint": {"enabled": weighted, "disabled": off}},
        {"score": {"enabled": weighted, "disabled": [{"name": "*"}]}},
        {"filter": {"disabled": [{"name": name} for name in dice.some(FILTER_PLUGINS, 1, 2)]}},
    ]  # fmt: skip
    return dice.choice(sets)


def configuration(dice: Dice, number: int) -> Json:
    """The scenario's number picks the main options in turn, so that a short run has them all."""
    strategy_type = ["MostAllocated", "RequestedToCapacityRatio", "LeastAllocated"][number % 3]
    arguments = {"NodeResourcesFit": fit_arguments(dice, strategy_type)}
    if dice.chance(0.5):
        names = ["cpu", "memory", *dice.some([GPU, "ephemeral-storage"], 1, 2)]
        arguments["NodeResourcesBalancedAllocation"] = {"resources": [{"name": name, "weight": 1} for name in names]}
    if number % 2 == 0:
        arguments["InterPodAffinity"] = {
            "hardPodAffinityWeight": dice.choice([0, 7, 50, 100]),
            **dice.maybe(0.4, ignorePreferredTermsOfExistingPods=True),
        }
    if number % 4 == 1:
        added = node_affinity(dice, ["node-0", "node-1"], 0)
        terms = [{"matchExpressions": [expression("disk", "NotIn", [dice.choice(NODE_LABELS["disk"])])]}]
        arguments["NodeAffinity"] = {
            "addedAffinity": added | dice.maybe(0.8, **{REQUIRED: {"nodeSelectorTerms": terms}})
        }
    if number % 5 in (0, 3):
        constraints = spread_constraints(dice, None) if dice.chance(0.85) else []
        arguments["PodTopologySpread"] = {"defaultingType": "List", "defaultConstraints": constraints}
    profile = {
        **dice.maybe(0.7, schedulerName="default-scheduler"),
        **dice.maybe(0.85, plugins=plugin_sets(dice)),
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
    }
    return {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [profile]}
