"""What only a pod's status shows: a resize under way, or a nomination."""

from conformance.corpus import Json, manifest
from conformance.generate.dice import Dice
from conformance.generate.draft import Draft
from conformance.generate.resources import CPUS, MEMORIES


def resize_status(dice: Dice, spec: Json) -> Json:
    def amounts() -> Json:
        return dice.maybe(0.85, cpu=dice.choice(CPUS)) | dice.maybe(0.85, memory=dice.choice(MEMORIES))

    def statuses(containers: list[Json]) -> list[Json]:
        return [
            {"name": each["name"]}
            | dice.maybe(0.85, resources=dice.maybe(0.9, requests=amounts()))
            | dice.maybe(0.7, allocatedResources=amounts())
            for each in containers
            if dice.chance(0.9)
        ]

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.choice(["Infeasible", "Deferred"])}
    return {
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec.get("initContainers", [])),
        **dice.maybe(0.6, conditions=[pending]),
    }


def nominees(draft: Draft) -> list[Json]:
    """Pending pods that hold room. No node suits them and they never preempt, so they keep their nominations."""
    dice = draft.dice
    return [
        manifest(
            "v1",
            "Pod",
            f"nominee-{node}",
            spec={
                "containers": [
                    {"name": "c", "image": "app", "resources": {"requests": {"cpu": dice.choice(CPUS[4:])}}}
                ],
                "priorityClassName": "patient",
                "nodeSelector": {"disk": "tape"},
            },
            status={"nominatedNodeName": node},
        )
        for node in draft.nodes
        if dice.chance(0.6)
    ]
