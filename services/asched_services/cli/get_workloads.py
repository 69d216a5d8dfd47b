"""`asched get jobs`, and likewise Deployments and DaemonSets."""

from asched.bus.client import Client, WorkloadView
from asched.workloads.managed.rows import Kind
from asched_services import display
from asched_services.cli.printing import Printer
from asched_services.cli.terminal import Row


async def get_workloads(
    client: Client, kind: Kind, namespace: str, name: str, selector: str, output: str | None, *, watch: bool
) -> None:
    async def fetch() -> list[WorkloadView]:
        found = await client.workloads.find(kind, namespace=namespace, name=name, labels=selector)
        found.sort(
            key=lambda each: (each.metadata.namespace, each.metadata.name, bool(each.metadata.deletion_timestamp))
        )
        return found

    def rows(workload: WorkloadView) -> list[Row]:
        return [_row(workload, wide=output == "wide", with_namespace=not namespace)]

    noun = kind.lower()
    await Printer(noun, output, rows, namespace, name, f"managed {noun}s").ask(fetch, watch=watch)


def _row(workload: WorkloadView, *, wide: bool, with_namespace: bool) -> Row:
    status = workload.status
    row: Row = {"NAMESPACE": workload.metadata.namespace} if with_namespace else {}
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
