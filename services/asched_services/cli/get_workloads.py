"""`asched get jobs`, and likewise Deployments and DaemonSets."""

import anyio

from asched.bus.client import Client, WorkloadView
from asched.workloads.managed.rows import Kind
from asched_services import display
from asched_services.cli import terminal
from asched_services.cli.dumping import dump

_WATCH_PAUSE_S = 1


async def get_workloads(
    client: Client, kind: Kind, namespace: str, name: str, selector: str, output: str | None, *, watch: bool
) -> None:
    noun = kind.lower()
    where = f" in namespace {namespace}" if namespace else ""
    table = terminal.GrowingTable()
    shown: dict[str, WorkloadView] = {}
    while True:
        found = await client.workloads.find(kind, namespace=namespace, name=name, labels=selector)
        found.sort(
            key=lambda each: (each.metadata.namespace, each.metadata.name, bool(each.metadata.deletion_timestamp))
        )
        news = [each for each in found if shown.get(each.metadata.uid) != each]
        shown = {each.metadata.uid: each for each in found}
        if name and not found and not watch:
            raise terminal.Failed(f"{noun} {name} not found{where}")
        if output in ("json", "yaml"):
            whole = [{"apiVersion": "v1", "kind": "List", "items": news}]
            for value in news if watch else news[:1] if name and namespace else whole:
                dump(value, output, is_one_of_many=watch)
        elif output == "name":
            for each in news:
                terminal.say(f"{noun}/{each.metadata.name}")
        elif news:
            rows = [_row(each, wide=output == "wide", with_namespace=not namespace) for each in news]
            table.add_named(rows)
        elif not watch:
            terminal.note(f"No managed {noun}s found{where}.")
        if not watch:
            return
        await anyio.sleep(_WATCH_PAUSE_S)


def _row(workload: WorkloadView, *, wide: bool, with_namespace: bool) -> dict[str, object]:
    status = workload.status
    row: dict[str, object] = {"NAMESPACE": workload.metadata.namespace} if with_namespace else {}
    row["NAME"] = workload.metadata.name
    if workload.kind == "Job":
        wanted = workload.spec.completions
        row |= {
            "STATUS": display.job_state(workload),
            "COMPLETIONS": f"{status.succeeded}/{1 if wanted is None else wanted}",
        }
        row |= {"ACTIVE": status.active, "FAILED": status.failed, "DURATION": display.job_duration(workload)}
    elif workload.kind == "Deployment":
        wanted = 1 if workload.spec.replicas is None else workload.spec.replicas
        row |= {"READY": f"{status.available_replicas}/{wanted}", "UP-TO-DATE": status.updated_replicas}
    else:
        row["READY"] = f"{status.number_available}/{status.desired_number_scheduled}"
        row["UP-TO-DATE"] = status.updated_number_scheduled
    row["AGE"] = display.age(workload.metadata.creation_timestamp)
    if wide and workload.kind == "Job":
        row["MESSAGE"] = display.job_message(workload)
    return row
