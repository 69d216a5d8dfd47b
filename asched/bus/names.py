"""Every subject and stream, from one prefix."""

import re

DEFAULT_PREFIX = "asched"
SINGLETONS = ("intake", "nodes", "queue", "binder")
"""The services that have one active process. Each holds a lease of its name."""
OPTIONAL_SINGLETONS = ("controller", "bridge")
"""The same, of those that a cluster need not run."""


class Names:
    def __init__(self, prefix: str = DEFAULT_PREFIX) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", prefix):
            raise ValueError(f"the prefix {prefix!a} must be up to 64 letters, digits, '-' and '_'")
        self.prefix = prefix
        self.everything = f"{prefix}.>"

        # Public. A name that ends in a dot is followed by a node's name or a namespace.
        self.pods = f"{prefix}.pods"
        self.tenants = f"{prefix}.tenants."
        self.nodes = f"{prefix}.nodes"
        self.rejected = f"{prefix}.rejected"
        self.tenant_rejected = f"{prefix}.rejected."
        self.reports = f"{prefix}.reports."
        self.heartbeats = f"{prefix}.heartbeats."
        self.bindings = f"{prefix}.bindings."
        self.evictions = f"{prefix}.evictions."
        self.events = f"{prefix}.events."
        self.query = f"{prefix}.query."
        self.tenant_query = f"{prefix}.query.tenant."
        self.copies = f"{prefix}.copies.to."
        self.copy_requests = f"{prefix}.copies.ask."
        self.workloads = f"{prefix}.workloads."
        self.commands = f"{prefix}.commands."
        self.output = f"{prefix}.output."

        # Between the services.
        self.log = f"{prefix}.log."
        self.loans = f"{prefix}.loans."
        self.workers = f"{prefix}.workers"
        self.proposals = f"{prefix}.proposals"
        self.hurry = f"{prefix}.hurry"
        self.journal = f"{prefix}.journal.controller"
        self.pods_bypass = f"{prefix}.side-door"
        """Leads into the pod inbox also while `pods` does not."""
        self.tenants_bypass = f"{prefix}.side-door."

        stem = prefix.upper()
        self.pod_inbox = f"{stem}_PODS"
        self.node_inbox = f"{stem}_NODES"
        self.log_stream = f"{stem}_LOG"
        self.decision_stream = f"{stem}_DECISIONS"
        self.event_stream = f"{stem}_EVENTS"
        self.rejected_stream = f"{stem}_REJECTED"
        self.journal_stream = f"{stem}_JOURNAL"
        self.lease_bucket = f"{stem}_LEASES"
        self.checkpoint_bucket = f"{stem}_CHECKPOINTS"

    def pod_inbox_subjects(self, *, closed: bool = False) -> tuple[str, ...]:
        bypasses = self.pods_bypass, f"{self.tenants_bypass}*"
        return bypasses if closed else (self.pods, f"{self.tenants}*", *bypasses)

    def pods_of(self, tenant: str) -> str:
        """Where a tenant sends its pods, or with "" any other producer."""
        return self.tenants + tenant if tenant else self.pods

    def tenant_of(self, subject: str) -> str:
        """The namespace to which the subject of an input or a query confines its sender, if any."""
        for stem in (self.tenants, self.tenants_bypass, self.tenant_query):
            if subject.startswith(stem):
                return subject.removeprefix(stem).partition(".")[0]
        return ""

    def as_sent(self, subject: str) -> str:
        """The subject of a stored input before any bypass."""
        return self.pods_of(self.tenant_of(subject)) if subject.startswith(self.pods_bypass) else subject
