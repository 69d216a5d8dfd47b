"""Topology spread constraints, and the Services and controllers that imply default ones."""

from conformance.corpus import Json, manifest
from conformance.generate.affinity import pod_selector
from conformance.generate.dice import Dice
from conformance.generate.labels import HOST, TIERS, ZONE, expression


def spread_constraints(dice: Dice, own_app: str | None) -> list[Json]:
    """With no app, constraints for a profile's defaults, which may not have a selector."""
    pairs = [(label, mode) for label in (HOST, ZONE, "rack") for mode in ("DoNotSchedule", "ScheduleAnyway")]
    if own_app and dice.chance(0.15):
        pairs.append(("absent", dice.choice(pairs)[1]))
    constraints = []
    for label, mode in dice.some(pairs, 1, dice.choice([1, 2, 3])):
        each: Json = {"maxSkew": dice.choice([1, 1, 1, 2, 3]), "topologyKey": label, "whenUnsatisfiable": mode}
        if own_app and dice.chance(0.96):
            each["labelSelector"] = pod_selector(dice, own_app)
            each |= dice.maybe(0.25, matchLabelKeys=dice.choice([["rev"], ["rev", "absent"]]))
        if own_app and mode == "DoNotSchedule":
            each |= dice.maybe(0.35, minDomains=dice.choice([2, 3, 4, 5, 30]))
        each |= dice.maybe(0.5, nodeAffinityPolicy=dice.choice(["Honor", "Ignore", "Ignore"]))
        constraints.append(each | dice.maybe(0.35, nodeTaintsPolicy=dice.choice(["Honor", "Honor", "Ignore"])))
    return constraints


def workload(dice: Dice, kind: str, app: str, namespace: str) -> Json:
    labels = {"app": app, **dice.maybe(0.3, tier=dice.choice(TIERS))}
    if kind == "Service":
        selector = dice.choice([labels, labels, {"tier": dice.choice(TIERS)}])
        return manifest("v1", kind, app, namespace, spec={"clusterIP": "None", "selector": selector})
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
    if kind == "ReplicationController":
        return manifest("v1", kind, app, namespace, spec={**dice.maybe(0.5, selector=labels), "template": template})
    selector = dice.choice([{"matchLabels": labels}, {"matchExpressions": [expression("app", "In", [app, "db"])]}])
    return manifest("apps/v1", kind, app, namespace, spec={"selector": selector, "template": template})
