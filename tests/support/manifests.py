"""Small builders of manifests, as a user would write them.

Keyword arguments that a builder does not name go into `spec` as they are, so they are spelt as Kubernetes spells them:
`pod("web", cpu="1", nodeSelector={"disk": "ssd"})`.
"""

MB = 2**20
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"

_API_VERSIONS = {
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
    "CSINode": "storage.k8s.io/v1",
    "CSIDriver": "storage.k8s.io/v1",
    "CSIStorageCapacity": "storage.k8s.io/v1",
    "VolumeAttachment": "storage.k8s.io/v1",
}
STORED = {"uid": "from-the-api-server", "creationTimestamp": "2025-01-01T00:00:00Z"}
"""The `metadata` by which an object is known to come from an API server."""


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def manifest(kind, name, *, namespace=None, labels=None, uid=None, metadata=None, **fields):
    """Any kind. With only a kind and a name, it serves as a deletion."""
    metadata = _given(name=name, namespace=namespace, labels=labels, uid=uid) | (metadata or {})
    return {"apiVersion": _API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **_given(**fields)}


def node(
    name, *, cpu="4", memory="8Gi", pods=110, resources=None, labels=None, zone=None, images=None, features=None, **spec
):
    """`images` maps a name, or a tuple of one image's names, to its size in bytes."""
    status = {"allocatable": _given(cpu=cpu, memory=memory, pods=pods) | (resources or {})}
    status |= _given(declaredFeatures=features)
    if images:
        status["images"] = [
            {"names": [names] if isinstance(names, str) else list(names), "sizeBytes": size}
            for names, size in images.items()
        ]
    labels = {HOSTNAME: name} | ({ZONE: zone} if zone else {}) | (labels or {})
    return manifest("Node", name, labels=labels, spec=spec, status=status)


def container(name="app", *, image="app:1", cpu=None, memory=None, resources=None, **fields):
    """Other resources than CPU and memory get a limit too, as devices must."""
    requests = _given(cpu=cpu, memory=memory) | (resources or {})
    return {"name": name, "image": image, "resources": _given(requests=requests, limits=resources), **fields}


def pod(
    name,
    *,
    cpu=None,
    memory=None,
    resources=None,
    image="app:1",
    host_port=None,
    claims=(),
    node=None,
    namespace=None,
    labels=None,
    uid=None,
    metadata=None,
    status=None,
    **spec,
):
    """One container, unless `containers` is given. With `node`, the pod is running there."""
    ports = {"ports": [{"containerPort": host_port, "hostPort": host_port}]} if host_port else {}
    spec.setdefault("containers", [container(image=image, cpu=cpu, memory=memory, resources=resources, **ports)])
    if claims:
        mounts = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
        spec["volumes"] = [*spec.get("volumes", ()), *mounts]
    spec |= _given(nodeName=node)
    return manifest(
        "Pod", name, namespace=namespace, labels=labels, uid=uid, metadata=metadata, spec=spec, status=status
    )


def taint(key, effect="NoSchedule", value=None):
    return _given(key=key, effect=effect, value=value)


def pod_term(labels, topology_key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": topology_key, **fields}


def affinity(*terms):
    """A value for `affinity=`: be near the pods that these `pod_term`s select."""
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def anti_affinity(*terms):
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": list(terms)}}


def spread(labels, topology_key=ZONE, *, max_skew=1, hard=True, **fields):
    """An item of `topologySpreadConstraints=`."""
    when = "DoNotSchedule" if hard else "ScheduleAnyway"
    return pod_term(labels, topology_key, maxSkew=max_skew, whenUnsatisfiable=when, **fields)


def service(name, selector, *, namespace=None):
    return manifest("Service", name, namespace=namespace, spec={"selector": selector})


def budget(name, labels, *, allowed=None, namespace=None, **spec):
    """`allowed` is `status.disruptionsAllowed`. Without it, the budget has no status."""
    status = None if allowed is None else {"disruptionsAllowed": allowed}
    spec["selector"] = {"matchLabels": labels}
    return manifest("PodDisruptionBudget", name, namespace=namespace, spec=spec, status=status)


def priority_class(name, value, **fields):
    return manifest("PriorityClass", name, value=value, **fields)


def storage_class(name, *, provisioner="kubernetes.io/no-provisioner", waits=True, **fields):
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    return manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def volume(name, *, size="1Gi", storage_class=None, nodes=None, driver="csi.example.com", labels=None, **spec):
    """With `nodes`, only those reach it."""
    if nodes:
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": list(nodes)}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    if driver:
        spec["csi"] = {"driver": driver, "volumeHandle": name}
    defaults = _given(capacity={"storage": size}, accessModes=["ReadWriteOnce"], storageClassName=storage_class)
    return manifest("PersistentVolume", name, labels=labels, spec=defaults | spec)


def claim(name, *, size="1Gi", storage_class=None, volume=None, bound=True, namespace=None, metadata=None, **spec):
    """With `volume`, it is bound to that, or without `bound` only names it."""
    defaults = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    spec = defaults | _given(storageClassName=storage_class, volumeName=volume) | spec
    if volume and bound:
        metadata = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}} | (metadata or {})
    return manifest("PersistentVolumeClaim", name, namespace=namespace, metadata=metadata, spec=spec)


def csi_node(name, count, *, driver="csi.example.com"):
    return manifest("CSINode", name, spec={"drivers": [{"name": driver, "allocatable": {"count": count}}]})


def csi_driver(name="csi.example.com", *, reports_capacity=True):
    return manifest("CSIDriver", name, spec={"storageCapacity": reports_capacity})


def capacity(name, *, storage_class, size, labels, largest=None):
    """`labels` select the nodes that have it."""
    fields = {"storageClassName": storage_class, "capacity": size, "maximumVolumeSize": largest}
    return manifest(
        "CSIStorageCapacity", name, nodeTopology=None if labels is None else {"matchLabels": labels}, **fields
    )


def attachment(name, *, volume, node, driver="csi.example.com"):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return manifest("VolumeAttachment", name, spec=spec)


def configuration(*profiles, **settings):
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return head | ({"profiles": list(profiles)} if profiles else {}) | settings


def profile(name="default-scheduler", *, scores=None, args=None, **plugins):
    """`scores` replaces all score plugins with these, by weight. `args` is by plugin. The rest goes into `plugins`."""
    if scores is not None:
        enabled = [{"name": plugin, "weight": weight} for plugin, weight in scores.items()]
        plugins["score"] = {"disabled": [{"name": "*"}], "enabled": enabled}
    configs = [{"name": plugin, "args": each} for plugin, each in (args or {}).items()]
    return {"schedulerName": name, "plugins": plugins, "pluginConfig": configs}
