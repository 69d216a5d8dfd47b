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
        self.pods, self.nodes, self.rejected = f"{prefix}.pods", f"{prefix}.nodes", f"{prefix}.rejected"
        self.reports, self.heartbeats = f"{prefix}.reports.", f"{prefix}.heartbeats."
        self.bindings, self.evictions, self.events = f"{prefix}.bindings.", f"{prefix}.evictions.", f"{prefix}.events."
        self.query = f"{prefix}.query."

        # Between the services.
        self.log, self.loans = f"{prefix}.log.", f"{prefix}.loans."
        self.workers, self.proposals = f"{prefix}.workers", f"{prefix}.proposals"
        self.hurry = f"{prefix}.hurry"
        self.pods_bypass = f"{prefix}.side-door"
        """Leads into the pod inbox also while `pods` does not."""

        stem = prefix.upper()
        self.pod_inbox, self.node_inbox, self.log_stream = f"{stem}_PODS", f"{stem}_NODES", f"{stem}_LOG"
        self.decision_stream, self.event_stream = f"{stem}_DECISIONS", f"{stem}_EVENTS"
        self.rejected_stream = f"{stem}_REJECTED"
        self.lease_bucket, self.checkpoint_bucket = f"{stem}_LEASES", f"{stem}_CHECKPOINTS"
