"""Random scenarios: what is installed in a namespace, and one change to it afterwards."""

import copy
from dataclasses import dataclass, field

from conformance.corpus import Json, manifest
from conformance.generate.dice import Dice
from conformance.workloads.pool import DRIVER, HOSTNAME, SCALABLE, SCENARIO, Pool, containers, workload

_DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
_DEFAULT_MODES = ((), ("Immediate",), ("WaitForFirstConsumer",), ("WaitForFirstConsumer", "Immediate"))
WAVES = len(_DEFAULT_MODES)
"""The default StorageClass is the one setting that scenarios must share, so each choice of it has a wave."""


@dataclass
class Change:
    """At most one of its fields is set."""

    edit: Json | None = None
    """A workload's kind and name, with the fields of its spec that change."""
    create: list[Json] = field(default_factory=list)
    drain: str = ""
    add_node: tuple[str, list[Json]] | None = None
    """The name of the model, and the new node with its CSINode."""

    @property
    def name(self) -> str:
        return next((name for name, value in vars(self).items() if value), "none")


@dataclass
class Scenario:
    name: str
    """Also that of its namespace."""
    stages: list[list[Json]]
    """The real cluster comes to rest after each."""
    change: Change
    ordered: set[str]
    """The apps whose StatefulSet makes a pod only once the one before it is ready."""
    computes_budgets: bool
    """`simulate` is to get the budgets without their status."""


def shared(wave: int) -> list[Json]:
    """Classes that are created within one second count as equally old, so the first by name comes last."""
    priorities = [
        manifest("scheduling.k8s.io/v1", "PriorityClass", *each[:1], value=each[1])
        for each in (("urgent", 100), ("daemon", 200))
    ]
    classes = [
        manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            f"default-{wave}-{number}",
            metadata=_DEFAULT,
            provisioner=DRIVER,
            volumeBindingMode=mode,
        )
        for number, mode in enumerate(_DEFAULT_MODES[wave])
    ]
    return [*priorities, *reversed(classes)]


def scenario(seed: int, number: int) -> Scenario:
    dice = Dice(f"{seed}/workloads/{number}")
    name = f"s{number}"
    pools = [Pool(dice, name, app) for app in ("web", "db")[: dice.choice((1, 2))]]
    budgets = [_budget(dice, name, pools[0].app, index) for index in range(dice.choice((0, 1, 1, 1, 2)))]
    surroundings = [manifest("v1", "Namespace", name, metadata={"labels": {SCENARIO: name}})]
    surroundings += [_limit_range(dice, name)] if dice.chance(0.5) else []
    surroundings += [each for pool in pools for each in pool.surroundings]
    daemons = [_daemon_set(dice, name)] if dice.chance(0.4) else []
    objects = [each for pool in pools for each in pool.objects] + budgets
    ordered = {pool.app for pool in pools if pool.is_ordered}
    # The disruption controller expects a workload's replicas, which asched can only count as its pods.
    is_countable = not (ordered or pools[0].has_storage) and all(each["spec"]["selector"] for each in budgets)
    return Scenario(
        name, [surroundings, daemons, objects], _change(dice, pools[0]), ordered, is_countable and dice.chance(0.7)
    )


def _limit_range(dice: Dice, namespace: str) -> Json:
    container = {"type": "Container"}
    container |= dice.maybe(0.2, min={"cpu": dice.choice(("100m", "400m"))})
    container |= dice.maybe(0.6, defaultRequest={"cpu": "400m"} | dice.maybe(0.4, memory="600Mi"))
    container |= dice.maybe(0.5, default={"cpu": dice.choice(("500m", "800m"))} | dice.maybe(0.3, memory="700Mi"))
    container |= dice.maybe(0.3, max={"cpu": dice.choice(("800m", "1500m"))})
    container |= dice.maybe(0.1, maxLimitRequestRatio={"cpu": "1500m"})
    limits = [container]
    if dice.chance(0.15):
        limits.append({"type": "Pod", dice.choice(("min", "max")): {"cpu": dice.choice(("600m", "1200m"))}})
    if dice.chance(0.2):
        limits.append({"type": "PersistentVolumeClaim", dice.choice(("min", "max")): {"storage": "2500Mi"}})
    return manifest("v1", "LimitRange", "limits", namespace, spec={"limits": limits})


def _daemon_set(dice: Dice, namespace: str) -> Json:
    """Its priority keeps it from being a victim, which only one of several equal ones would be."""
    selector = {SCENARIO: namespace} | dice.maybe(0.2, **{"topology.kubernetes.io/zone": "a"})
    spec = containers(dice) | {"nodeSelector": selector, "priorityClassName": "daemon"}
    spec |= dice.maybe(0.5, tolerations=[{"operator": "Exists"}])
    return workload("DaemonSet", "agent", namespace, {"metadata": {"labels": {"app": "agent"}}, "spec": spec})


def _budget(dice: Dice, namespace: str, app: str, index: int) -> Json:
    spec: Json = {"selector": dice.maybe(0.75, matchLabels={"app": app})}
    spec[dice.choice(("minAvailable", "maxUnavailable"))] = dice.choice((0, 1, 2, "50%", "100%"))
    spec |= dice.maybe(0.4, unhealthyPodEvictionPolicy=dice.choice(("AlwaysAllow", "IfHealthyBudget")))
    return manifest("policy/v1", "PodDisruptionBudget", f"budget-{index}", namespace, spec=spec)


def _change(dice: Dice, pool: Pool) -> Change:
    """A Job's pods are neither drained nor preempted: its controller waits for minutes before it replaces several."""
    choices = ["add_node"]
    if pool.kind in SCALABLE:
        choices += ["edit", "edit", "drain", "drain", "drain"]
        choices += ["preempt"] * 4 * (not (pool.has_storage or pool.keeps_apart or pool.is_ordered))
    choices += ["edit"] * 3 * (pool.kind == "Job")
    model = dice.choice(pool.nodes)
    match dice.choice(choices):
        case "edit":
            return Change(edit=_edit(dice, pool.objects[-1]))
        case "drain":
            return Change(drain=model["metadata"]["name"])
        case "preempt":
            spec = pool.template["spec"] | {"priorityClassName": "urgent"}
            template = {"metadata": {"labels": {"app": "urgent"}}, "spec": spec}
            return Change(
                create=[workload("Deployment", "urgent", pool.namespace, template, replicas=dice.randint(1, 4))]
            )
    node = copy.deepcopy(model)
    name = node["metadata"]["name"] = node["metadata"]["labels"][HOSTNAME] = f"{model['metadata']['name']}-new-1"
    return Change(add_node=(model["metadata"]["name"], [*pool.csi_node(name), node]))


def _edit(dice: Dice, target: Json) -> Json:
    spec: Json = {"replicas": dice.randint(0, 7)}
    if target["kind"] == "Job":
        spec = dice.choice(({"suspend": not target["spec"].get("suspend")}, {"parallelism": dice.randint(0, 6)}))
    elif target["kind"] == "Deployment":
        spec |= dice.maybe(0.4, paused=not target["spec"].get("paused"))
    return target | {"spec": spec}
