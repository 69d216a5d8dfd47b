"""The images that nodes hold and pods ask for."""

import hashlib

DIGEST = "@sha256:" + hashlib.sha256(b"asched").hexdigest()
# One size per name: kube-scheduler keeps the size from whichever node reported the name first.
NODE_IMAGES = [
    (["nginx:latest"], 187_654_321), (["nginx:1.27", "nginx" + DIGEST], 192_000_001),
    (["docker.io/library/redis:7"], 117_000_000), (["busybox:1.36"], 4_260_000),
    (["registry.example.com:5000/shop/api:latest"], 733_333_333),
    (["registry.example.com:5000/shop/api:v2"], 1_048_576_000),
    (["example.com/ml/trainer:v1", "example.com/ml/trainer" + DIGEST], 6_400_000_000),
    (["example.com/jdk:21"], 471_859_200), (["untagged"], 900_000_000),
]  # fmt: skip
POD_IMAGES = [name for names, _ in NODE_IMAGES for name in names] + [
    "nginx", "redis:7", "registry.example.com:5000/shop/api", "nginx:1.27" + DIGEST, "example.com/absent:1",
]  # fmt: skip
