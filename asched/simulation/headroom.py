"""How many more of a pod a cluster would take."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from asched.engine.engine import Engine
from asched.objects.errors import InvalidError
from asched.objects.pod import VOLUMES, Pod
from asched.simulation.what_if import Cluster, record_of
from asched.snapshot.snapshot import Snapshot
from asched.state.admission import admitted
from asched.state.records import Bind, Record
from asched.state.state import State
from asched.workloads.admission import Admission
from asched.workloads.capacities import NoSpaceError
from asched.workloads.copies import anew, further_replicas, has_own_claims
from asched.workloads.fields import Manifest, full_name, name_of, namespace_of
from asched.workloads.limit_ranges import RefusedError
from asched.workloads.schema import Workload

MOST_COPIES = 1_000_000


class Model(NamedTuple):
    pod: Manifest
    workload: Workload | None = None
    """The StatefulSet that has its claim templates, if the input has that."""
    claims: tuple[Manifest, ...] = ()
    """Those that came with it, for all copies to share."""


class Capacity(Struct):
    pod: str
    count: int
    nodes: dict[str, int]
    """How many go to each."""
    limit: str
    """Why the next one does not fit."""


def capacity(cluster: Cluster, model: Model) -> Capacity:
    """Place copies one by one, without preempting and outside any gang, in a state of their own."""
    known = cluster.simulator.state
    state = State()
    state.restore(known.head(), known.objects(), ())
    engine = Engine(cluster.simulator.configuration, Snapshot.of(state), rationales=False)
    admission = cluster.admission.copy()
    nodes = Counter[str]()
    limit = f"counting stops at {MOST_COPIES:,}"

    def store(manifests: Iterable[Manifest]) -> None:
        records = [record_of(each, cluster.inputs) for each in manifests]
        engine.snapshot.apply(state.fold(cast(list[Record], records)))

    def created(manifest: Manifest, claims: list[Manifest]) -> Pod:
        *others, made = admission.create(manifest, [*claims, *model.claims])
        store(others)
        pod = record_of(made, cluster.inputs)
        assert isinstance(pod, Pod)
        return admitted(replace(pod, gang=None), state.catalog)

    def provision(step: Bind) -> None:
        for each in step.assigned:
            if each.kind == VOLUMES and not each.item:
                store(admission.volumes.complete(each.request, "", state.nodes[step.node].labels))

    try:
        for pod in islice(_copies(model, admission, created), MOST_COPIES):
            step = engine.attempt(pod, may_preempt=False)
            if not isinstance(step, Bind):
                limit = step.failure.message
                break
            try:
                provision(step)
            except NoSpaceError:
                engine.snapshot.take_out(pod.key)
            else:
                nodes[step.node] += 1
    except (RefusedError, InvalidError) as error:
        limit = f"the API server would refuse it: {error}"
    return Capacity(full_name(model.pod), nodes.total(), dict(sorted(nodes.items())), limit)


def _copies(model: Model, admission: Admission, created: Callable[[Manifest, list[Manifest]], Pod]) -> Iterator[Pod]:
    """Each is admitted by itself only where that can make a difference."""
    if has_own_claims(model.pod) or admission.quotas.limits(namespace_of(model.pod)):
        for manifest, claims in further_replicas(model.pod, admission.inventory, model.workload):
            yield created(manifest, claims)
    else:
        pod = created(anew(model.pod, name_of(model.pod)), [])
        yield from (replace(pod, key=f"{pod.key}#{number}") for number in count())  # No real pod is named so.
