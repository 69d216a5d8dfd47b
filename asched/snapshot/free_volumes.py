"""The volumes that any claim may take, sorted into pools by what claims need."""

from asched.objects.selector_index import LabelIndex
from asched.objects.selectors import matches
from asched.objects.storage import Needs, PersistentVolume
from asched.snapshot.stock import Places, Stock


class _OfClass:
    __slots__ = ("labelled", "pools", "volumes")

    def __init__(self) -> None:
        self.volumes: dict[str, tuple[PersistentVolume, int]] = {}
        """Each with its place."""
        self.labelled = LabelIndex[str]()
        self.pools: dict[Needs, Stock] = {}
        """The one that was asked for last comes last."""


def _belongs(volume: PersistentVolume, needs: Needs) -> bool:
    return volume.meets(needs) and matches(needs.selector, volume.labels)


class FreeVolumes:
    """A pool is made when it is first asked for, and is then kept up to date."""

    MAX_POOLS = 64
    """For one class. Claims that each select a volume of their own would otherwise make every change slow."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._class_of: dict[str, str] = {}
        self._classes: dict[str, _OfClass] = {}
        self._none = Stock(places)

    def add(self, volume: PersistentVolume) -> None:
        if (of_class := self._classes.get(volume.storage_class)) is None:
            of_class = self._classes[volume.storage_class] = _OfClass()
        place = self._places.enter(volume.node_affinity)
        self._class_of[volume.key] = volume.storage_class
        of_class.volumes[volume.key] = volume, place
        of_class.labelled.add(volume.key, volume.labels)
        for needs, pool in of_class.pools.items():
            if _belongs(volume, needs):
                pool.add(volume.key, volume.size_bytes, place)

    def discard(self, name: str) -> None:
        if (storage_class := self._class_of.pop(name, None)) is None:
            return
        of_class = self._classes[storage_class]
        volume, place = of_class.volumes.pop(name)
        of_class.labelled.remove(name, volume.labels)
        for pool in of_class.pools.values():
            if name in pool.names():
                pool.remove(name)
        self._places.leave(place)
        if not of_class.volumes:
            del self._classes[storage_class]

    def pool(self, needs: Needs) -> Stock:
        """Do not keep it past a change of the snapshot."""
        if (of_class := self._classes.get(needs.storage_class)) is None:
            return self._none
        if (pool := of_class.pools.pop(needs, None)) is None:
            names = of_class.labelled.candidates(needs.selector)
            candidates = of_class.volumes.values() if names is None else map(of_class.volumes.__getitem__, names)
            things = [(each.size_bytes, each.key, place) for each, place in candidates if _belongs(each, needs)]
            pool = Stock(self._places, things)
            if len(of_class.pools) >= self.MAX_POOLS:
                del of_class.pools[next(iter(of_class.pools))]
        of_class.pools[needs] = pool
        return pool
