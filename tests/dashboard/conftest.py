collect_ignore = ["browser"]  # They need Chromium: `make test-dashboard` names them.
