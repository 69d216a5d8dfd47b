"""The scheduler as a plain object: no NATS, no services, no I/O."""

from typing import Any

from asched import Scheduler


def node(name: str, cpu: str, memory: str) -> dict[str, Any]:
    allocatable = {"cpu": cpu, "memory": memory, "pods": "110"}
    return {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": allocatable}}


def pod(name: str, cpu: str, priority: int = 0) -> dict[str, Any]:
    container = {"name": "app", "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}}
    return {"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container], "priority": priority}}


scheduler = Scheduler()
for each in node("small", "1", "2Gi"), node("medium", "4", "8Gi"), node("large", "8", "32Gi"):
    scheduler.apply(each)

# `explain` changes nothing.
web = scheduler.explain(pod("web", cpu="2"))
print("web cannot go to", web.rejected)
for plugin, scores in web.scores.items():
    print(f"  {plugin:32} {scores}")
print(f"  {'total':32} {web.totals}")

# `schedule` counts the pod on its node.
print("web goes to", scheduler.schedule(pod("web", cpu="2")).node)

print("batch:", scheduler.explain(pod("batch", cpu="7")).message)
if preemption := scheduler.explain(pod("urgent", cpu="7", priority=100)).preemption:
    print("urgent would preempt", preemption.victims, "on", preemption.node)
