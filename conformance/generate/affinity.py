"""Node affinity, and affinity between pods."""

from conformance.corpus import Json
from conformance.generate.dice import Dice
from conformance.generate.labels import APPS, HOST, NAMESPACES, NODE_LABELS, REGION, TIERS, ZONE, expression

REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))


def node_expression(dice: Dice) -> Json:
    operator = dice.choice(["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    if operator in ("Gt", "Lt"):
        return expression("generation", operator, [dice.choice(["1", "3", "5", "9"])])
    label = dice.choice(list(NODE_LABELS))
    return expression(label, operator, dice.some(NODE_LABELS[label], 1, 3) if operator.endswith("In") else ())


def node_term(dice: Dice, nodes: list[str]) -> Json:
    def field() -> Json:
        return expression("metadata.name", dice.choice(["In", "In", "NotIn"]), [dice.choice([*nodes, "absent"])])

    if dice.chance(0.04):
        return {}
    expressions = dice.several(lambda: node_expression(dice), 1, 1, 2)
    if dice.chance(0.25):
        return {"matchFields": dice.several(field, 1, 1, 2), **dice.maybe(0.4, matchExpressions=expressions)}
    return {"matchExpressions": expressions}


def node_affinity(dice: Dice, nodes: list[str], required_chance: float) -> Json:
    def preference() -> Json:
        return {"weight": dice.randint(1, 100), "preference": node_term(dice, nodes)}

    affinity: Json = {}
    if dice.chance(required_chance):
        affinity[REQUIRED] = {"nodeSelectorTerms": dice.several(lambda: node_term(dice, nodes), 1, 1, 2, 3)}
    if not affinity or dice.chance(0.6):
        affinity[PREFERRED] = dice.several(preference, 1, 2, 3, 4)
    return affinity


def pod_selector(dice: Dice, own_app: str) -> Json:
    """Never names the label `rev`, which matchLabelKeys uses: the API refuses a key in both."""
    if dice.chance(0.65):
        app = own_app if dice.chance(0.6) else dice.choice(APPS)
        return {"matchLabels": {"app": app, **dice.maybe(0.15, tier=dice.choice(TIERS))}}
    if dice.chance(0.12):
        return {}
    among = expression("app", dice.choice(["In", "In", "NotIn"]), dice.some(APPS, 1, 3))
    return {"matchExpressions": dice.some([among, expression("tier", dice.choice(["Exists", "DoesNotExist"]))], 1, 2)}


def pod_term(dice: Dice, own_app: str, topologies: list[str]) -> Json:
    term: Json = {"topologyKey": dice.choice(topologies)}
    if dice.chance(0.96):
        term["labelSelector"] = pod_selector(dice, own_app)
        if dice.chance(0.18):
            term[dice.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["rev"]
    by_name = {"matchLabels": {"kubernetes.io/metadata.name": dice.choice(NAMESPACES)}}
    by_label = [{"matchLabels": {"env": "prod"}}, {"matchExpressions": [expression("env", "NotIn", ["prod"])]}]
    term |= dice.maybe(0.2, namespaces=dice.some(NAMESPACES, 1, 2))
    return term | dice.maybe(0.25, namespaceSelector=dice.choice([{}, by_name, *by_label]))


def pod_affinity(dice: Dice, own_app: str) -> Json:
    def preference() -> Json:
        term = pod_term(dice, own_app, [HOST, ZONE, "rack", REGION])
        return {"weight": dice.randint(1, 100), "podAffinityTerm": term}

    affinity: Json = {}
    for side, topologies in (
        ("podAffinity", [ZONE, ZONE, "rack", HOST]),
        ("podAntiAffinity", [HOST, HOST, "rack", ZONE]),
    ):
        if dice.chance(0.3):
            terms = [pod_term(dice, own_app, topologies) for _ in range(dice.choice([1, 1, 1, 2]))]
            affinity[side] = {REQUIRED: terms}
        if dice.chance(0.4):
            affinity.setdefault(side, {})[PREFERRED] = dice.several(preference, 1, 1, 2, 3)
    return affinity
