"""Makes this machine a node, and runs what is bound to it, as one more user of the public subjects.

    decisions ─▶ agent ──orders──▶ keeper ─▶ processes, or the container engine's client
                   ▲                  │
                   └──── folders ◀────┘    one a binding: its record and its output

The agent holds nothing that a successor cannot read from the folders and the list of its pods.
"""
