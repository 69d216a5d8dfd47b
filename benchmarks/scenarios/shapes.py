"""What a pod costs the engine in clusters as charts and operators make them, in multiples of a plain pod.

Whatever changes between two pods is on the clock.
"""

import gc
import random
import time
from collections.abc import Callable
from functools import partial

from benchmarks import engine, releases, workloads
from benchmarks.isolation import in_fresh_process
from benchmarks.manifests import (
    HOST,
    REQUIRED,
    ZONE,
    Manifest,
    deletion,
    name_of,
    node,
    node_name,
    pod,
    required,
    spread,
)
from benchmarks.releases import Release
from benchmarks.scenarios.figures import Figure, Findings, Scale, at_most
from benchmarks.workloads import Workload

MOST, MOST_FOR_PREEMPTORS = 25, 1000
NODES, RELEASES, REPLICAS, ARRIVALS, PREEMPTORS = 5000, 2000, 10, 2000, 20
RACK = "example.com/rack"


def shapes(scale: Scale) -> Findings:
    """The engine's cost a pod with the labels, Services, terms and budgets of real clusters."""
    plain = in_fresh_process(engine.measure, partial(workloads.build, "basic", scale(NODES), scale(10_000)))
    figures, faults = [Figure("a plain pod", plain.us_per_pod, "µs")], plain.faults
    for cases, measure, most in ((CASES, engine.measure, MOST), (PREEMPTIONS, preempt, MOST_FOR_PREEMPTORS)):
        for case in cases:
            result = in_fresh_process(measure, partial(case, scale))
            name = case.__name__.replace("_", " ")
            figures.append(at_most(name, result.us_per_pod / plain.us_per_pod, "times", most))
            faults += [f"{name}: {fault}" for fault in result.faults]
    return Findings(figures, faults)


def preempt(work: Workload) -> engine.EngineResult:
    """Times the search for victims, which changes nothing."""
    from asched import Scheduler

    scheduler = Scheduler()
    for each in work.cluster():
        scheduler.apply(each)
    gc.freeze()
    began = time.perf_counter()
    found = [scheduler.explain(each).preemption for each in work.pending]
    elapsed_s = time.perf_counter() - began
    gc.unfreeze()
    faults = [f"{name_of(each)} finds no victims" for each, way in zip(work.pending, found, strict=True) if not way]
    return engine.EngineResult(0, 1e6 * elapsed_s / len(found), faults)


def _fleet(scale: Scale) -> Workload:
    return Workload([node(i, "64", "256Gi") for i in range(scale(NODES))], [])


def _turning_over(scale: Scale, release: Callable[[str], Release]) -> Workload:
    """Many releases with running pods. Before each new pod, an old one ends."""
    work, rng = _fleet(scale), random.Random(1)
    installed = [release(f"app-{i}") for i in range(scale(RELEASES))]
    for each in installed:
        work.objects += each.objects
        work.running += [each.pod(i, nodeName=node_name(rng.randrange(len(work.nodes)))) for i in range(REPLICAS)]
    for i, ending in enumerate(rng.sample(work.running, scale(ARRIVALS))):
        work.arrive(rng.choice(installed).pod(REPLICAS + i), after=[deletion(ending)])
    return work


def deployments(scale: Scale) -> Workload:
    return _turning_over(scale, releases.deployment)


def tenants(scale: Scale) -> Workload:
    return _turning_over(scale, releases.tenant)


def stateful_sets(scale: Scale) -> Workload:
    return _turning_over(scale, releases.stateful_set)


def tenants_by_namespace_selector(scale: Scale) -> Workload:
    def release(name: str) -> Release:
        each = releases.tenant(name)
        own = {"matchLabels": {"kubernetes.io/metadata.name": name}}
        each.spec = releases.soft_anti_affinity(
            {"labelSelector": {"matchLabels": each.labels}, "namespaceSelector": own}
        )
        return each

    return _turning_over(scale, release)


def tenants_that_avoid_each_other(scale: Scale) -> Workload:
    def release(name: str) -> Release:
        each = releases.tenant(name)
        each.labels = each.labels | {"tenant": name}
        anyone = {"matchExpressions": [{"key": "tenant", "operator": "Exists"}]}
        term = {"labelSelector": anyone, "mismatchLabelKeys": ["tenant"], "namespaceSelector": {}}
        each.spec = releases.soft_anti_affinity(term)
        return each

    return _turning_over(scale, release)


def rollouts(scale: Scale) -> Workload:
    """Each new revision comes with its ReplicaSet, and spreads apart from the old one, whose pods end."""
    work = deployments(scale)
    work.pending, work.changes = [], {}
    for i in range(scale(ARRIVALS)):
        app, number = divmod(i, REPLICAS)
        revision = releases.deployment(f"app-{app}-next", instance=f"app-{app}")
        term = {"labelSelector": {"matchLabels": releases.selector_labels("nginx", f"app-{app}")}, "maxSkew": 1}
        term |= {"matchLabelKeys": ["pod-template-hash"], "whenUnsatisfiable": "ScheduleAnyway"}
        constraints = [term | {"topologyKey": key} for key in (ZONE, HOST)]
        changes = [deletion(work.running[i]), *([] if number else revision.objects)]
        work.arrive(revision.pod(number, topologySpreadConstraints=constraints), after=changes)
    return work


def jobs_that_avoid_each_other(scale: Scale) -> Workload:
    work = _fleet(scale)
    jobs = [releases.exclusive_job(f"job-{i}") for i in range(len(work.nodes))]
    count = scale(ARRIVALS)
    work.running = [job.pod(0, nodeName=node_name(i)) for i, job in enumerate(jobs[count:])]
    for job, ending in zip(jobs[:count], work.running, strict=False):
        work.arrive(job.pod(0), after=[deletion(ending)])
    return work


def a_service_for_each_pod(scale: Scale) -> Workload:
    """As operators of brokers and databases make them."""
    work = _fleet(scale)
    for i in range(scale(RELEASES)):
        brokers = releases.stateful_set(f"brokers-{i}")
        work.objects += brokers.objects
        for number in range(3):
            name = f"{brokers.name}-{number}"
            service = brokers.service(name, brokers.labels | {releases.POD_NAME: name})
            if number < 2:
                work.objects.append(service)
                work.running.append(brokers.pod(number, nodeName=node_name((2 * i + number) % len(work.nodes))))
            else:
                work.arrive(brokers.pod(number), after=[service])
    return work


def one_indexed_job(scale: Scale) -> Workload:
    work, job = _fleet(scale), releases.indexed_job("train")
    work.objects.append(job.service("train", {releases.JOB_NAME: "train"}))
    work.pending = [job.pod(i) for i in range(scale(NODES))]
    return work


def jobs_with_a_rack_each(scale: Scale) -> Workload:
    """JobSet's exclusive placement: a job's pods keep together, and keep all other jobs out."""
    work = _fleet(scale)
    for i, each in enumerate(work.nodes):
        each["metadata"]["labels"][RACK] = f"rack-{i // 4}"
    for i in range(len(work.nodes) // 5):
        job = releases.exclusive_job(f"job-{i}", key=RACK)
        together = {"labelSelector": {"matchLabels": {releases.JOB_NAME: job.name}}, "topologyKey": RACK}
        job.spec["affinity"]["podAffinity"] = {REQUIRED: [together]}
        if i % 2:
            work.pending += [job.pod(number) for number in range(4)]
        else:
            work.running += [job.pod(number, nodeName=node_name(4 * i + number)) for number in range(4)]
    return work


def a_daemon_set_on_joining_nodes(scale: Scale) -> Workload:
    """Each pod names its node, has a host port, and is behind one Service with all the others."""
    work = _fleet(scale)
    labels = releases.chart_labels("node-exporter", "monitoring")
    daemons = Release("node-exporter", "default", ("apps/v1", "DaemonSet"), labels)
    work.objects.append(daemons.service(daemons.name, labels))

    def on(index: int, **spec: object) -> Manifest:
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name(index)]}]}]
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
        return _with_port(daemons.pod(index, affinity=affinity, **spec), 9100)

    count = len(work.nodes)
    work.running = [on(i, nodeName=node_name(i)) for i in range(count)]
    for i in range(count, count + scale(ARRIVALS)):
        work.arrive(on(i), after=[node(i)])
    return work


def game_servers(scale: Scale) -> Workload:
    """Each has a host port from a range, and a label of its own."""
    work, rng = _fleet(scale), random.Random(1)
    fleet = Release("match", "default", ("agones.dev/v1", "GameServer"), {"agones.dev/role": "gameserver"})
    fleet.own_labels = lambda name, number: {"agones.dev/gameserver": name}
    count = len(work.nodes)
    work.running = [
        _with_port(fleet.pod(i, nodeName=node_name(i % count)), 7000 + i // 7 % 1000) for i in range(4 * count)
    ]
    for i, ending in enumerate(rng.sample(work.running, scale(ARRIVALS))):
        work.arrive(_with_port(fleet.pod(4 * count + i), rng.randrange(7000, 8000)), after=[deletion(ending)])
    return work


def _with_port(each: Manifest, port: int) -> Manifest:
    each["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
    return each


def _pools(scale: Scale, mark: Callable[[Manifest, str], Manifest]) -> Workload:
    """Pools of two nodes. `mark` makes a node one of a pool, and returns what sends a pod there."""
    work, rng = _fleet(scale), random.Random(1)
    specs = [mark(each, f"pool-{i // 2}") for i, each in enumerate(work.nodes)]
    work.pending = [pod(f"pod-{i}", "web", **rng.choice(specs)) for i in range(scale(ARRIVALS))]
    return work


def a_label_key_for_each_pool(scale: Scale) -> Workload:
    def mark(each: Manifest, pool: str) -> Manifest:
        each["metadata"]["labels"][f"example.com/{pool}"] = "true"
        return {"nodeSelector": {f"example.com/{pool}": "true"}}

    return _pools(scale, mark)


def a_taint_for_each_pool(scale: Scale) -> Workload:
    def mark(each: Manifest, pool: str) -> Manifest:
        each["metadata"]["labels"]["pool"] = pool
        each["spec"] = {"taints": [{"key": pool, "effect": "NoSchedule"}]}
        return {"nodeSelector": {"pool": pool}, "tolerations": [{"key": pool, "operator": "Exists"}]}

    return _pools(scale, mark)


def a_resource_for_each_pool(scale: Scale) -> Workload:
    def mark(each: Manifest, pool: str) -> Manifest:
        each["status"]["allocatable"][f"example.com/{pool}"] = "100"
        return {"requests": {"cpu": "100m", f"example.com/{pool}": "1"}}

    return _pools(scale, mark)


def _full(scale: Scale, preemptor: Callable[[int], Manifest], *, budgets: bool = False) -> Workload:
    """Full nodes, whose pods differ in number, size, priority and start."""
    work, rng = Workload([node(i, "10") for i in range(scale(NODES))], []), random.Random(1)
    apps = [releases.deployment(f"app-{i}") for i in range(scale(500))]
    work.objects = [each for app in apps for each in app.objects] if budgets else []
    for each in work.nodes:
        left = 10_000
        while left:
            size = min(left, rng.choice([250, 500, 1000, 2000]))
            left -= size
            spec = {"requests": {"cpu": f"{size}m"}, "nodeName": name_of(each), "priority": rng.randrange(5)}
            started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1.7e9 + rng.randrange(100_000)))
            work.running.append(rng.choice(apps).pod(len(work.running), **spec) | {"status": {"startTime": started}})
    for i in range(PREEMPTORS):
        work.pending.append(pod(f"urgent-{i}", "urgent", {"cpu": f"{4000 - i}m"}, priority=100 + i, **preemptor(i)))
    return work


def preemptors(scale: Scale) -> Workload:
    return _full(scale, lambda _: {})


def preemptors_under_budgets(scale: Scale) -> Workload:
    return _full(scale, lambda _: {}, budgets=True)


def preemptors_that_avoid_their_victims(scale: Scale) -> Workload:
    work = _full(scale, lambda _: required("podAntiAffinity", "batch", HOST))
    for each in work.running[::10]:
        each["metadata"]["labels"]["app"] = "batch"
    return work


def preemptors_that_must_spread(scale: Scale) -> Workload:
    work = _full(scale, lambda _: spread("urgent", ZONE, "DoNotSchedule", 1))
    work.running += [pod(f"first-{i}", "urgent", {}, priority=1000, nodeName=node_name(i)) for i in range(2)]
    return work


CASES = (
    deployments,
    tenants,
    stateful_sets,
    tenants_by_namespace_selector,
    tenants_that_avoid_each_other,
    jobs_that_avoid_each_other,
    rollouts,
    a_service_for_each_pod,
    one_indexed_job,
    jobs_with_a_rack_each,
    a_daemon_set_on_joining_nodes,
    game_servers,
    a_label_key_for_each_pool,
    a_taint_for_each_pool,
    a_resource_for_each_pool,
)
PREEMPTIONS = (preemptors, preemptors_under_budgets, preemptors_that_avoid_their_victims, preemptors_that_must_spread)
