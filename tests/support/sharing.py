"""Gangs and queues, as their users write them."""

from tests.support.manifests import manifest, pod

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
QUEUE_LABEL = "asched.io/queue"
REQUIRED_TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_TOPOLOGY = "kueue.x-k8s.io/podset-preferred-topology"


def queue(name, **spec):
    return manifest("Queue", name, spec=spec) | {"apiVersion": "asched.io/v1"}


def group(name, minimum, *, annotations=None, namespace=None, **spec):
    """In Coscheduling's spelling."""
    made = manifest("PodGroup", name, namespace=namespace, metadata={"annotations": annotations or {}})
    return made | {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "spec": {"minMember": minimum, **spec}}


def member(gang, number, *, labels=None, **fields):
    return pod(f"{gang}-{number}", labels={GROUP_LABEL: gang} | (labels or {}), **fields)


def gang(name, size, *, minimum=None, annotations=None, **fields):
    """The group, and its members `NAME-0` and so on."""
    head = group(name, minimum or size, annotations=annotations, namespace=fields.get("namespace"))
    return [head, *(member(name, number, **fields) for number in range(size))]


def in_queue(name):
    """A value for `labels=`."""
    return {QUEUE_LABEL: name}
