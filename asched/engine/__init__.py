"""Filter, score, select and preempt: from a pod and a snapshot to a decision."""
