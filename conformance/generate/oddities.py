"""Values that the API server accepts, though few would expect it to."""

from conformance.corpus import Json
from conformance.generate.affinity import REQUIRED
from conformance.generate.dice import Dice
from conformance.generate.labels import expression

DEVICES = {f"smarter-devices/tty{number}": "20" for number in range(80)}
MANY = 300
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def add_node_oddities(dice: Dice, node: Json) -> None:
    for amounts in node["status"].values():
        amounts |= dice.maybe(0.7, **DEVICES) | dice.maybe(0.3, **{"example.com/usb/serial": "1", "two words": "0.5"})
    if dice.chance(0.1):
        node["metadata"]["labels"] |= {f"feature/{number}": "" for number in range(4 * MANY)}
    if dice.chance(0.1):
        node["status"]["images"] = [{"names": [f"old:{number}"], "sizeBytes": -1} for number in range(4 * MANY)]
    if dice.chance(0.1):
        node["spec"]["taints"] = [{"key": f"k{number}", "effect": "NoSchedule"} for number in range(MANY)]


def add_pod_oddities(dice: Dice, spec: Json, affinity: Json, nodes: list[str], resident: bool) -> None:
    first = spec["containers"][0]
    match dice.randrange(9):
        case 0:
            first["resources"] = {"limits": dict.fromkeys(DEVICES, "7")}
        case 1:
            spec["containers"] += [{"name": f"more-{number}", "image": "app"} for number in range(MANY)]
        case 2:
            spec["tolerations"] = [{"key": f"k{number}", "operator": "Exists"} for number in range(MANY)]
        case 3:
            names = [*dice.some(nodes, 1, 3), *(f"gone-{number}" for number in range(MANY))]
            terms = [{"matchFields": [expression("metadata.name", "In", [name])]} for name in names]
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        case 4:
            when = dice.choice(["DoNotSchedule", "ScheduleAnyway"])
            spec["topologySpreadConstraints"] = [{"maxSkew": 1, "topologyKey": "a zone ", "whenUnsatisfiable": when}]
        case 5:
            ports = [{"containerPort": 80, "hostPort": 8080 + dice.randrange(1000)}]
            spec["initContainers"] = [{"name": "proxy", "image": "app", "restartPolicy": "Always", "ports": ports}]
            spec["hostNetwork"] = True
        case 6:
            first["image"] = "x" * 4 * MANY
            first["resources"] = {"requests": {"cpu": "0." + "0" * 80 + "1", "memory": "Gi"}}
        case 7 if resident:  # kube-scheduler fails on a pod to be placed that has this.
            preference = {"matchExpressions": [expression("disk", "In", ["ssd, nvme"])]}
            affinity["nodeAffinity"] = {PREFERRED: [{"weight": 1, "preference": preference}]}
            spec["schedulerName"] = "\t" * MANY
        case _:
            spec["volumes"] = [{"name": f"v{number}", "emptyDir": {}} for number in range(2 * MANY)]
