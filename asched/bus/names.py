"""Every subject and stream, from one prefix."""

import re

DEFAULT_PREFIX = "asched"
SINGLETONS = ("intake", "nodes", "queue", "binder")
"""The services that have one active process. Each holds a lease of its name."""


class Names:
    def __init__(self, prefix: str = DEFAULT_PREFIX) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", prefix):
            raise ValueError(f"the prefix {prefix!a} must be up to 64 letters, digits, '-' and '_'")
        self.prefix = prefix
        self.everything = f"{prefix}.>"

        # Public. A name that ends in a dot is followed by a node's name or a namespace.
        self.pods = f"{prefix}.pods"
        self.nodes = f"{prefix}.nodes"
        self.rejected = f"{prefix}.rejected"
        self.reports = f"{prefix}.reports."
        self.heartbeats = f"{prefix}.heartbeats."
        self.bindings = f"{prefix}.bindings."
        self.evictions = f"{prefix}.evictions."
        self.events = f"{prefix}.events."
        self.query = f"{prefix}.query."
        self.copies = f"{prefix}.copies.to."
        self.copy_requests = f"{prefix}.copies.ask."

        # Between the services.
        self.log = f"{prefix}.log."
        self.loans = f"{prefix}.loans."
        self.workers = f"{prefix}.workers"
        self.proposals = f"{prefix}.proposals"
        self.hurry = f"{prefix}.hurry"
        self.pods_bypass = f"{prefix}.side-door"
        """Leads into the pod inbox also while `pods` does not."""

        stem = prefix.upper()
        self.pod_inbox = f"{stem}_PODS"
        self.node_inbox = f"{stem}_NODES"
        self.log_stream = f"{stem}_LOG"
        self.decision_stream = f"{stem}_DECISIONS"
        self.event_stream = f"{stem}_EVENTS"
        self.rejected_stream = f"{stem}_REJECTED"
        self.lease_bucket = f"{stem}_LEASES"
        self.checkpoint_bucket = f"{stem}_CHECKPOINTS"
