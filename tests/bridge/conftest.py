collect_ignore = ["cluster"]  # It needs Kubernetes, and runs as `make test-kubernetes`.
