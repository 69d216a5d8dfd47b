"""The families of scenarios: each is a table of features, with the chance that a node or pod uses one."""

FAMILIES: dict[str, dict[str, float]] = {
    "resources": {"resources": 1},
    "images": {"images": 1, "narrow": 0.1},
    "taints": {"taints": 1, "narrow": 0.2},
    "node_affinity": {"node_affinity": 1},
    "ports": {"ports": 1, "narrow": 0.25},
    "pod_affinity": {"pod_affinity": 1, "narrow": 0.1},
    "spread": {"spread": 1, "taints": 0.3, "node_affinity": 0.15, "narrow": 0.15},
    "volumes": {"volumes": 1, "narrow": 0.15},
    "preemption": {
        "priorities": 1, "ports": 0.2, "pod_affinity": 0.25, "spread": 0.25, "taints": 0.15, "volumes": 0.15,
    },
    "storage": {"storage": 1},
    "resize": {"resize": 1, "resources": 0.6},
    "nominations": {"nominations": 1, "priorities": 1},
    "odd": {"odd": 1, "pod_affinity": 0.4},
    "config": {
        "config": 1, "resources": 0.5, "images": 0.6, "taints": 0.3, "node_affinity": 0.25, "ports": 0.1,
        "pod_affinity": 0.4, "spread": 0.4,
    },
    "mixed": {
        "config": 0.4, "resources": 0.3, "images": 0.7, "taints": 0.25, "node_affinity": 0.3, "ports": 0.2,
        "pod_affinity": 0.4, "spread": 0.45, "volumes": 0.2, "priorities": 0.7,
    },
}  # fmt: skip
