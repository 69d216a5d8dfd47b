collect_ignore = ["node"]  # They need Node.js: `make test-node` names them.
