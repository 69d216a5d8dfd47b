"""The mix of GPU pods that has arrived lately. The fold learns it, so it is the same in every process."""

from collections.abc import Iterator

from asched.objects import limits
from asched.objects.base import Object, Value
from asched.objects.devices import WHOLE, gpu_request
from asched.objects.pod import Spec
from asched.objects.quantity import CPU, MEMORY

_PERIOD = 512
"""The mix is renewed whenever the number of pods seen doubles, and later after every so many."""
_KEPT_PER_PERIOD = 15 / 16
"""A pod counts half after about 5,500 later ones."""
_COUNTED_SIZES = 256
_COMMON_SIZES = 32


class Size(Value, frozen=True):
    """Pods that ask for the same GPUs, and for CPU and memory within a factor of two."""

    gpu: int
    """In thousandths."""
    cpu: float
    memory: float
    """Both are the mean."""
    pods: float


class StoredMix(Object, frozen=True):
    """In a checkpoint."""

    seen: int
    counted: tuple[tuple[tuple[int, int, int], Size], ...]
    sizes: tuple[Size, ...]


class Mix:
    def __init__(self) -> None:
        self.sizes: tuple[Size, ...] = ()
        """The most common. The tuple is replaced seldom, so what is worked out from it can be kept."""
        self._seen = 0
        self._counted: dict[tuple[int, int, int], Size] = {}

    def __iter__(self) -> Iterator[StoredMix]:
        if self._seen:
            yield StoredMix("", "", self._seen, tuple(self._counted.items()), self.sizes)

    def restore(self, stored: StoredMix) -> None:
        self._seen = stored.seen
        self._counted = dict(stored.counted)
        self.sizes = stored.sizes

    def add(self, spec: Spec) -> None:
        if not 0 < (gpu := gpu_request(spec)) <= limits.DEVICES * WHOLE:
            return
        cpu, memory = spec.requests.get(CPU, 0), spec.requests.get(MEMORY, 0)
        key = gpu, cpu.bit_length(), memory.bit_length()
        old = self._counted.get(key) or Size(gpu, 0.0, 0.0, 0.0)
        pods = old.pods + 1
        self._counted[key] = Size(
            gpu, old.cpu + (cpu - old.cpu) / pods, old.memory + (memory - old.memory) / pods, pods
        )
        self._seen += 1
        if self._seen.bit_count() == 1 or self._seen % _PERIOD == 0:
            self._renew()

    def _renew(self) -> None:
        common = sorted(self._counted.items(), key=lambda each: -each[1].pods)[:_COUNTED_SIZES]
        self.sizes = tuple(size for _, size in common[:_COMMON_SIZES])
        kept = _KEPT_PER_PERIOD if self._seen >= _PERIOD else 1
        self._counted = {key: Size(size.gpu, size.cpu, size.memory, size.pods * kept) for key, size in common}
