"""Host ports."""

from conformance.corpus import Json
from conformance.generate.dice import Dice


def add_ports(dice: Dice, spec: Json) -> None:
    spec |= dice.maybe(0.25, hostNetwork=True)
    for number in dice.some([53, 80, 443, 8080], 1, dice.choice([1, 2, 3])):
        port: Json = {"containerPort": number}
        port |= dice.maybe(0.3 if "hostNetwork" in spec else 0.9, hostPort=number)
        port |= dice.maybe(0.4, protocol=dice.choice(["TCP", "TCP", "UDP", "SCTP"]))
        port |= dice.maybe(0.35, hostIP=dice.choice(["0.0.0.0", "127.0.0.1", "192.0.2.1", "::"]))
        dice.choice(spec["containers"] + spec.get("initContainers", [])).setdefault("ports", []).append(port)
