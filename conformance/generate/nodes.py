"""Nodes: their labels, taints, resources and images."""

from conformance.corpus import Json, manifest
from conformance.generate.draft import Draft
from conformance.generate.images import NODE_IMAGES
from conformance.generate.labels import BETA_ZONE, CSI_ZONES, HOST, NODE_LABELS, REGION, ZONE
from conformance.generate.oddities import add_node_oddities
from conformance.generate.resources import FPGA, GPU
from conformance.generate.taints import taints


def new_node(draft: Draft, name: str) -> Json:
    node = manifest("v1", "Node", name, metadata={"labels": node_labels(draft, name)})
    node |= {"spec": node_spec(draft), "status": node_amounts(draft) | node_images(draft)}
    if "odd" in draft.features:
        add_node_oddities(draft.dice, node)
    return node


def node_labels(draft: Draft, name: str) -> Json:
    dice = draft.dice
    choices = NODE_LABELS | {ZONE: draft.zones}
    labels = {label: dice.choice(values) for label, values in choices.items() if dice.chance(0.86)}
    if dice.chance(0.96):
        labels[HOST] = name
    if zone := labels.get(ZONE):
        labels[REGION] = zone[:-2]
        if "volumes" in draft.features:
            labels |= dict.fromkeys(CSI_ZONES + ((BETA_ZONE,) if dice.chance(0.3) else ()), zone)
    return labels


def node_spec(draft: Draft) -> Json:
    spec = draft.dice.maybe(0.8, taints=taints(draft.dice)) if draft.uses("taints") else {}
    return spec | (draft.dice.maybe(0.15, unschedulable=True) if draft.uses("taints") else {})


def node_amounts(draft: Draft) -> Json:
    dice = draft.dice
    amounts = {
        "cpu": dice.choice(["3", "4", "3920m", "5"] if draft.crowded else ["2", "4", "7910m", "8", "12", "32"]),
        "memory": dice.choice(["6Gi", "8Gi", "7629484Ki", "16Gi", "30G", "64Gi"]),
        "pods": dice.choice(["4", "5", "110", "110", "110"]) if draft.crowded else "110",
    }
    if "nominations" in draft.features:  # With a second reason to refuse a pod, the messages differ on purpose.
        amounts |= {"memory": "64Gi", "pods": "110"}
    if "resources" in draft.features:
        extras = {
            GPU: ["0", "1", "4", "8"], FPGA: ["1", "2"], "hugepages-2Mi": ["256Mi", "2Gi"],
            "hugepages-1Gi": ["0", "4Gi"], "pods": ["3", "5", "8", "110"],
        }  # fmt: skip
        amounts |= {name: dice.choice(values) for name, values in extras.items() if dice.chance(0.45)}
        if dice.chance(0.8):
            amounts["ephemeral-storage"] = dice.choice(["18Gi", "50G", "95551679124"])
        if dice.chance(0.05):
            del amounts[dice.choice(["cpu", "memory"])]
    both = {"capacity": amounts | {"cpu": "64", "memory": "128Gi"}, "allocatable": amounts}
    return dice.choice([{"capacity": amounts}, {"allocatable": amounts}, both])


def node_images(draft: Draft) -> Json:
    held = draft.dice.some(NODE_IMAGES, 0, 6) if draft.uses("images") else []
    return {"images": [{"names": names, "sizeBytes": size} for names, size in held]} if held else {}
