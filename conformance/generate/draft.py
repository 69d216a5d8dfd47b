"""A scenario while it is being built."""

from datetime import datetime, timedelta

from conformance.corpus import Json
from conformance.generate.dice import Dice
from conformance.generate.families import FAMILIES
from conformance.generate.labels import NAMESPACES, ZONES


class Draft:
    """Its dice, its features, and the objects that a later step may change."""

    def __init__(self, seed: int, family: str, number: int) -> None:
        self.dice = dice = Dice(f"{seed}/{family}/{number}")
        self.family, self.features = family, FAMILIES[family]
        # Preemption happens only in a full cluster.
        self.crowded = family in ("preemption", "nominations") or (family == "mixed" and number % 3 == 1)
        self.zones = dice.some(ZONES, 2, 4)
        self.namespaces = NAMESPACES if self.features.keys() & {"pod_affinity", "spread", "priorities"} else ["default"]
        self.start_offsets_s = dice.sample(range(86_400), 1000)  # Distinct, as they break preemption's ties.
        self.nodes: dict[str, Json] = {}
        self.deleted_nodes: list[str] = []
        self.objects: list[Json] = []
        self.pods: list[Json] = []

    def uses(self, feature: str) -> bool:
        return self.dice.chance(self.features.get(feature, 0))

    def of_kind(self, *kinds: str) -> list[Json]:
        return [each for each in self.objects if each["kind"] in kinds]

    def start_time(self) -> str:
        return (datetime(2025, 1, 1) + timedelta(seconds=self.start_offsets_s.pop())).isoformat() + "Z"
