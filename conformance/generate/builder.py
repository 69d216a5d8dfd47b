"""Puts a scenario together: a cluster, then probes mixed with changes to it.

Where a probe lands is not known here, so a step may name a pod that is gone; the recorder drops such steps.
"""

import copy

from conformance.corpus import Json
from conformance.generate.configuration import configuration
from conformance.generate.draft import Draft
from conformance.generate.mutations import mutation
from conformance.generate.nodes import new_node
from conformance.generate.objects import add_objects
from conformance.generate.pods import add_running, pod_template, probe
from conformance.generate.statuses import nominees
from conformance.generate.storage import scoring_by_capacity


def scenario(seed: int, family: str, number: int) -> Json:
    draft = Draft(seed, family, number)
    dice = draft.dice
    config = configuration(dice, number) if draft.uses("config") else None
    if "storage" in draft.features and number % 2:
        config = scoring_by_capacity(dice)
    sizes = [(4, 8)] if draft.crowded or "odd" in draft.features else [(4, 7), (6, 12), (8, 20)]
    for index in range(dice.randint(*dice.choice(sizes))):
        draft.nodes[f"node-{index}"] = new_node(draft, f"node-{index}")
    add_objects(draft)
    templates = [pod_template(draft) for _ in range(5)]
    for node in draft.nodes:
        for _ in range(dice.randint(3, 5) if draft.crowded else dice.choice([0, 1, 1, 2, 3])):
            reused = not draft.crowded and dice.chance(0.4)
            add_running(draft, dice.choice(templates) if reused else pod_template(draft, resident=True), node)
    objects = copy.deepcopy([*draft.objects, *draft.nodes.values(), *draft.pods])
    if "nominations" in draft.features:
        objects += nominees(draft)
    steps, template = [], templates[0]
    for index in range(dice.randint(21, 25)):
        if index and dice.chance(0.25):
            steps.append(copy.deepcopy(mutation(draft)))
            continue
        steps.append(probe(draft, template, f"probe-{index}"))
        if dice.chance(0.48):
            templates.append(pod_template(draft))
            template = dice.choice(templates) if dice.chance(0.3) else templates[-1]
    return {"name": f"{family}-{number}", "config": config, "objects": objects, "steps": steps}
