# Every target sets up .venv first, and needs only Python 3.11 or later.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed
PIN := uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
PROMTOOL ?= $(or $(shell command -v promtool),$(BIN)/promtool)

.PHONY: help setup demo test test-quick lint format alerts chaos bench check-wheel check-git-install lock
.PHONY: check-fleet pin-release check-drizzle check-dbt check-orms check-consumers test-browser test-firefox

help: ## List the targets. ARGS="..." goes to the command that one runs
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "%-18s %s\n", $$1, $$2}'

setup: $(INSTALLED) ## Install Tidegate and its pinned dependencies into .venv

$(INSTALLED): requirements.lock pyproject.toml
	$(if $(PYTHON),,$(error found no Python 3.11 or later: name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv
	@echo "Installing the pinned dependencies, which takes a minute or two"
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

demo: setup ## Show a pause and a resume on a made-up fleet, or on ARGS=your.db
	$(BIN)/tidegate demo $(ARGS)

test: setup ## Run the tests, on a real Kafka, RabbitMQ and PostgreSQL
	$(BIN)/python -m pytest --numprocesses 4 --dist loadgroup $(ARGS)

test-quick: setup ## Run the tests that need no server, in about a minute
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal -m "not server" $(ARGS)

test-browser: setup .venv/provider/.installed ## Drive the web console in Chromium, which must be on PATH or named by CHROMIUM
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile tests/browser $(ARGS)

test-firefox: setup .venv/provider/.installed .venv/firefox/.installed ## The same in Firefox, on PATH or named by FIREFOX
	FIREFOX=$${FIREFOX:-$$(command -v firefox-esr || command -v firefox || echo firefox)} \
	PYTHONPATH=.venv/firefox $(BIN)/python -m pytest tests/browser $(ARGS)

# Playwright drives a stock Firefox over WebDriver BiDi. A later one sends a command that Firefox 153 lacks.
.venv/firefox/.installed: tests/browser/firefox.lock | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps --upgrade --target .venv/firefox -r $<
	@touch $@

# The OpenID provider at which the browser signs in.
.venv/provider/.installed: tests/browser/provider/package-lock.json | $(INSTALLED)
	mkdir -p .venv/provider && cp tests/browser/provider/package*.json .venv/provider/
	npm ci --prefix .venv/provider --ignore-scripts --no-audit --no-fund
	@touch $@

lint: setup ## Check style, types and the layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

alerts: $(PROMTOOL) ## Check the Prometheus configuration and test its alerts
	$(PROMTOOL) check config compose/prometheus.yml
	$(PROMTOOL) test rules compose/alerts.test.yml

$(BIN)/promtool:
	.ci/fetch-promtool $@

chaos: setup ## Run the seeded fault run
	$(BIN)/python -m tests.chaos $(ARGS)

bench: setup ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

check-wheel: setup ## Run the demo from a wheel built from the sdist, outside the checkout
	.ci/check-install wheel $(ARGS)

check-git-install: setup ## Run the demo from an install of HEAD by its git URL
	.ci/check-install git $(ARGS)

check-drizzle: setup ## Run drizzle-kit on a captured database (needs Node.js and npm)
	mkdir -p .venv/drizzle && cp tests/device/drizzle/package.json .venv/drizzle/
	npm install --prefix .venv/drizzle --no-package-lock --no-audit --no-fund
	$(BIN)/python -m pytest tests/device/drizzle/check_push.py $(ARGS)

check-dbt: setup .venv/dbt/.installed ## Compare the dbt example and Parquet files with Postgres, after random histories
	$(BIN)/python -m pytest tests/export/check_dbt.py $(ARGS)

.venv/dbt/.installed: tests/export/dbt.lock | $(INSTALLED)
	$(BIN)/python -m venv .venv/dbt
	.venv/dbt/bin/python -m pip install --quiet --require-hashes --no-deps -r $<
	@touch $@

check-orms: setup ## Have real ORMs write to tables that were approved empty (needs Node.js, Go and Ruby)
	$(BIN)/python -m pytest tests/orms/check_orms.py $(ARGS)

check-consumers: setup ## Read row events with Flink and Kafka Connect, and follow with a logical replica (needs a JDK)
	$(BIN)/python -m pytest tests/consumers/real/check_*.py $(ARGS)

check-fleet: setup ## Give 50 real agents a setting and new passwords from the cloud, and be told of one that stops
	$(BIN)/python -m pytest -s tests/fleet/check_no_visit.py $(ARGS)

pin-release: setup ## Record the stored data, device agent and surface of the release ARGS=COMMIT
	$(BIN)/python -m tests.release.record $(ARGS)

# dbt-core 1.12 needs a package that downloads a program as it installs, which no hash would cover.
lock: setup ## Pin the dependencies and the servers' packages again (needs uv)
	$(PIN) pyproject.toml --all-extras -o requirements.lock $(ARGS)
	printf 'dbt-postgres\ndbt-core<1.12\n' | $(PIN) - -o tests/export/dbt.lock $(ARGS)
	echo 'playwright<1.63' | $(PIN) - -o tests/browser/firefox.lock $(ARGS)
	for lock in conda jars; do \
		$(BIN)/python -m tidegate.local.$$lock > .venv/new.lock \
		&& mv .venv/new.lock tidegate/local/$$lock.lock || exit; \
	done
