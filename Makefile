PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# A nats-server in .venv comes before the machine's older one. Debian's is in /usr/sbin, which users' PATH lacks.
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin

.PHONY: help install demo test test-kubernetes test-dashboard test-monitoring test-jobs test-node lint conformance bench chaos constraints

help: ## List the targets. ARGS="..." passes options to the command behind one
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

install: $(INSTALLED) ## Create .venv, and put a current nats-server there unless the machine has one
	@scripts/ensure-nats.sh $(BIN)

demo: install ## Schedule a sample fleet through the services
	$(BIN)/asched demo $(ARGS)

test: install ## Run the tests
	@scripts/ensure-promtool.sh $(BIN)
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

test-kubernetes: install ## Test the bridge against a real API server
	$(BIN)/pytest tests/bridge/cluster $(ARGS)

test-dashboard: install ## Test the dashboard in Chromium; as root, install that first
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[browser]'
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || [ "$$(id -u)" != 0 ] || { apt-get update -qq && \
	  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; }
	$(BIN)/pytest tests/dashboard/browser $(ARGS)

test-monitoring: install ## Run the Grafana dashboard's queries against a real Prometheus
	@command -v prometheus >/dev/null || scripts/debian-program.sh $(BIN) prometheus prometheus
	$(BIN)/pytest tests/deploy/monitoring $(ARGS)

test-jobs: install ## Test agents, with network namespaces as root and containers where there is dockerd
	$(BIN)/pytest -n 2 --dist loadfile tests/jobs $(ARGS)

test-node: install ## Test the Node.js examples, which needs node and npm
	npm install --prefix examples/node --no-audit --no-fund
	$(BIN)/pytest tests/examples/node $(ARGS)

lint: $(INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: install ## Compare decisions with kube-scheduler's and, without ARGS, simulate with the controllers
	$(BIN)/python -m conformance $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m conformance.acceptance)
	$(if $(ARGS),,$(BIN)/python -m conformance.workloads)

bench: install ## Measure speed
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install ## Check the promises while processes fail
	$(BIN)/python -m tests.chaos $(ARGS)

constraints: ## Pin the newest versions that pyproject.toml allows
	scripts/pin-versions.sh $(PYTHON)

$(INSTALLED): pyproject.toml constraints.txt
	@scripts/ensure-venv.sh $(PYTHON) $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
