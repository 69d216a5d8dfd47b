"""Requests, limits and overheads, in every notation that the API accepts."""

import json

from conformance.corpus import Json
from conformance.generate.dice import Dice

GPU, FPGA = "nvidia.com/gpu", "example.com/fpga"

CPUS = ["50m", "100m", "250m", "333m", "500m", "750m", "1", "1500m", "2"]
MEMORIES = ["64Mi", "128Mi", "300Mi", "512Mi", "1Gi", "1500Mi", "2Gi", "3Gi"]
ODD_CPUS = ["0", "0.1", ".5", "1.", "+1", "1e0", "25e-2", "0.0001", "1500u", "100000001n", "0.002k", 1, 0.25, "6"]
ODD_MEMORIES = [
    "0", "129e6", "1E9", "129M", "1.5G", "0.5Gi", "1.1Gi", "700000k", "524288Ki", "0.001Ti", "0.002T",
    "128974848", "123456789500m", 268435456, "12Gi",
]  # fmt: skip

RUNTIMES: dict[str, Json] = {
    "sandbox": {"overhead": {"podFixed": {"cpu": "250m", "memory": "120Mi"}}},
    "microvm": {"overhead": {"podFixed": {"memory": "1Gi"}}, "scheduling": {"nodeSelector": {"disk": "ssd"}}},
}


def container_resources(dice: Dice) -> Json:
    amounts: Json = {
        **dice.maybe(0.8, cpu=dice.choice(ODD_CPUS if dice.chance(0.4) else CPUS)),
        **dice.maybe(0.8, memory=dice.choice(ODD_MEMORIES if dice.chance(0.4) else MEMORIES)),
    }
    if dice.chance(0.15):
        amounts["ephemeral-storage"] = dice.choice(["500Mi", "5G", "20Gi", "60Gi"])
    styles: list[Json] = [
        {}, {"requests": amounts}, {"requests": amounts}, {"requests": amounts}, {"limits": amounts},
        {"requests": amounts, "limits": amounts}, {"requests": {"cpu": "0", "memory": "0"}},
        {"requests": {"cpu": dice.choice(CPUS)}, "limits": {"cpu": "4", "memory": dice.choice(MEMORIES)}},
    ]  # fmt: skip
    resources: Json = json.loads(json.dumps(dice.choice(styles)))  # Unshares the two lists.
    exact: Json = {}  # These kinds cannot be overcommitted, so a request must equal its limit.
    if dice.chance(0.15):
        exact[dice.choice([GPU, GPU, FPGA])] = dice.choice(["0", "1", 1, "2", "4"])
    if dice.chance(0.1) and any("memory" in each for each in resources.values()):
        exact |= dice.choice([{"hugepages-2Mi": "128Mi"}, {"hugepages-2Mi": "1Gi"}, {"hugepages-1Gi": "2Gi"}])
    for side in dice.choice([["limits"], ["limits", "requests"]]) if exact else []:
        resources.setdefault(side, {}).update(exact)
    return resources


def add_resources(dice: Dice, spec: Json) -> None:
    containers = spec["containers"] + spec.get("initContainers", [])
    for container in containers:
        container.pop("resources", None)
    if dice.chance(0.18):  # Pod-level amounts must cover the containers', so those stay small.
        for container in containers:
            small = {**dice.maybe(0.6, cpu="150m"), **dice.maybe(0.6, memory="100Mi")}
            container |= dice.maybe(0.5, resources={dice.choice(["requests", "limits"]): small})
        amounts = {"cpu": dice.choice(["1", "2500m"]), "memory": dice.choice(["1Gi", "5Gi"])}
        names, sides = dice.some(list(amounts), 1, 2), dice.some(["requests", "limits"], 1, 2)
        spec["resources"] = {side: {name: amounts[name] for name in names} for side in sides}
    elif dice.chance(0.92):
        for container in containers:
            if resources := container_resources(dice):
                container["resources"] = resources
    if dice.chance(0.18):
        spec["runtimeClassName"] = name = dice.choice(["sandbox", "sandbox", "microvm"])
        spec |= dice.maybe(0.5, overhead=RUNTIMES[name]["overhead"]["podFixed"])
