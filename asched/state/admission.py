"""What the API server's admission plugins would add to a pod from its priority and runtime classes."""

from msgspec.structs import replace

from asched.objects.pod import Pod, Shape, Spec
from asched.objects.policy import SYSTEM_PRIORITIES, PriorityClass, RuntimeClass
from asched.objects.quantity import CPU, MAX_REQUEST, MEMORY
from asched.state.catalog import Catalog


def admitted(pod: Pod, catalog: Catalog) -> Pod:
    """The pod with its classes applied, or with `missing` saying which one is not known yet."""
    sent = pod.sent or pod.shape
    spec = sent.spec
    classes = catalog.of(PriorityClass)
    if not (spec.priority_class or spec.runtime_class or classes):
        return pod
    missing = ""
    if spec.priority is None:
        if (prioritised := _with_priority(spec, classes)) is None:
            missing = f'priorityclass "{spec.priority_class}" not found'
        spec = prioritised or spec
    if spec.runtime_class:
        if runtime := catalog.of(RuntimeClass).get(spec.runtime_class):
            spec = _with_runtime(spec, runtime)
        elif not spec.has_overhead:
            missing = missing or f'runtimeclass "{spec.runtime_class}" not found'
    shape = sent if spec is sent.spec else sent.with_spec(spec)
    return replace(pod, shape=shape, sent=None if shape is sent else sent, missing=missing)


def readmitted(pod: Pod, sent: Shape, catalog: Catalog) -> Pod:
    """The pod with a newly sent shape. If its spec is the same, it keeps what its classes gave it back then."""
    if pod.missing or sent.spec_key != (pod.sent or pod.shape).spec_key:
        return admitted(replace(pod, shape=sent, sent=None, missing=""), catalog)
    shape = sent.with_spec(pod.shape.spec) if pod.sent else sent
    return replace(pod, shape=shape, sent=None if shape is sent else sent)


def _with_priority(spec: Spec, classes: dict[str, PriorityClass]) -> Spec | None:
    name = spec.priority_class
    if name in SYSTEM_PRIORITIES:
        return replace(spec, priority=SYSTEM_PRIORITIES[name])
    defaults = (each for each in classes.values() if each.global_default)
    chosen = classes.get(name) if name else min(defaults, key=lambda each: (each.value, each.key), default=None)
    if chosen is None:
        return None if name else spec
    return replace(spec, priority=chosen.value, preemption_policy=spec.preemption_policy or chosen.preemption_policy)


def _with_runtime(spec: Spec, runtime: RuntimeClass) -> Spec:
    overhead = {} if spec.has_overhead else runtime.overhead

    def plus(resource: str, amount: int) -> int:
        return min(amount + overhead.get(resource, 0), MAX_REQUEST)

    def held(resource: str, estimate: int) -> int:
        # Beside pod-level resources, stand-ins count only for what is requested nowhere, overhead included.
        real = spec.has_pod_resources and resource in overhead
        return plus(resource, spec.requests.get(resource, 0) if real else estimate)

    return replace(
        spec,
        requests={name: plus(name, spec.requests.get(name, 0)) for name in sorted(spec.requests | overhead)},
        held_estimate=(held(CPU, spec.held_estimate[0]), held(MEMORY, spec.held_estimate[1])),
        asked_estimate=(plus(CPU, spec.asked_estimate[0]), plus(MEMORY, spec.asked_estimate[1])),
        node_selector=tuple(dict.fromkeys(spec.node_selector + runtime.node_selector)),
        tolerations=tuple(dict.fromkeys(spec.tolerations + runtime.tolerations)),
    )
