collect_ignore = ["monitoring"]  # They need Prometheus: `make test-monitoring` names them.
