"""Taints and tolerations."""

from conformance.corpus import Json
from conformance.generate.dice import Dice

TAINTS = [("dedicated", "batch"), ("dedicated", "infra"), ("gpu", "true"), ("spot", ""), ("example.com/drain", "")]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]


def taints(dice: Dice) -> list[Json]:
    effects = dice.choice([EFFECTS, ["NoSchedule", "NoExecute"], ["PreferNoSchedule"]])
    unique = {(name, dice.choice(effects)): value for name, value in dice.some(TAINTS, 1, 3)}
    return [
        {"key": name, **({"value": value} if value else {}), "effect": effect}
        for (name, effect), value in unique.items()
    ]


def toleration(dice: Dice) -> Json:
    name, value = dice.choice([*TAINTS, ("node.kubernetes.io/unschedulable", "")])
    effect = dice.maybe(0.5, effect=dice.choice(EFFECTS))
    if effect.get("effect") == "NoExecute":
        effect |= dice.maybe(0.5, tolerationSeconds=60)
    if dice.chance(0.1):
        return {"operator": "Exists", **effect}
    if dice.chance(0.45):
        return {"key": name, "operator": "Exists", **effect}
    return {"key": name, **dice.maybe(0.5, operator="Equal"), **dice.maybe(0.9, value=value), **effect}
