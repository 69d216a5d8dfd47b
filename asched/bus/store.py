"""All that the services keep in JetStream."""

from msgspec import Struct

from asched.bus.jetstream.blobs import Blobs
from asched.bus.jetstream.connection import Connection, retrying
from asched.bus.jetstream.errors import RefusedError
from asched.bus.jetstream.lease import Leases
from asched.bus.jetstream.streams import Stream, ensure, set_subjects
from asched.bus.names import Names
from asched.objects.limits import MESSAGE_BYTES


class Storage(Struct, frozen=True):
    """It applies when the streams are created."""

    total_bytes: int = 4 << 30
    retention_s: float = 7 * 86400
    replicas: int = 1


class Store:
    def __init__(self, connection: Connection, names: Names, storage: Storage) -> None:
        self.connection = connection
        self.names = names
        self._storage = storage
        self.leases = Leases(connection, names.lease_bucket, replicas=storage.replicas)
        self.checkpoints = Blobs(connection, names.checkpoint_bucket, replicas=storage.replicas)

    async def ensure(self) -> None:
        """Create whatever is missing. It waits for NATS."""
        await retrying(self._ensure)

    async def _ensure(self) -> None:
        names, storage = self.names, self._storage
        if (max_payload := self.connection.max_payload) < MESSAGE_BYTES:
            raise RefusedError(f"NATS has a max_payload of {max_payload:,}; entries of LOG need {MESSAGE_BYTES:,}")

        def stream(name: str, subjects: tuple[str, ...], share: float, *, output: bool = False) -> Stream:
            # An input must never drop what it has acknowledged. An output must never stop the scheduler.
            age_s = storage.retention_s if output else 0
            size = int(storage.total_bytes * share)
            return Stream(name, subjects, size, age_s, discard_new=not output, replicas=storage.replicas, atomic=output)

        rejected = names.rejected, f"{names.tenant_rejected}*"
        for each in (
            stream(names.log_stream, (f"{names.log}*",), 1 / 4),
            stream(names.decision_stream, (f"{names.bindings}>", f"{names.evictions}>"), 1 / 4, output=True),
            stream(names.event_stream, (f"{names.events}>",), 3 / 32, output=True),
            stream(names.rejected_stream, rejected, 1 / 32, output=True),
            stream(names.node_inbox, (names.nodes, f"{names.reports}>"), 1 / 8),
            stream(names.pod_inbox, names.pod_inbox_subjects(), 1 / 4),
        ):
            await ensure(self.connection, each)
        # A stream from before tenants lacks their subjects. Those of the pod inbox are the active queue's to set.
        await set_subjects(self.connection, names.rejected_stream, list(rejected))
        await self.leases.ensure()
        await self.checkpoints.ensure()
