PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-nodes test-tools lint bench compiled

demo: .venv/demo-ready
	$(BIN)/tolerate demo

test: compiled $(BIN)/docker-registry
	$(BIN)/pytest -n 3 --dist loadfile -m "not tools and not nodes"

# The tests on real kubelets, in namespaces of their own. They need root.
test-nodes: compiled
	$(BIN)/pytest -m nodes tests/nodes

# The tests that first fetch large tools: the TypeScript compiler, Pulumi's types, OpenTofu and promtool.
# The HTML page's tests need chromium on PATH, which .ci/run installs.
test-tools: .venv/dev-ready
	$(BIN)/pytest -m tools

bench: compiled
	$(BIN)/python -m bench $(PARTS)

lint: .venv/dev-ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# As pip does for a real install. Without it, every command may compile itself each time that it starts.
compiled: .venv/dev-ready
	$(BIN)/python -m compileall -q src

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[sandbox]'
	touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Debian's image registry, unpacked and not installed, so that it needs no root and starts no service.
APT := apt-get -qq -o Dir::State::lists=$(CURDIR)/.venv/apt -o Dir::Cache=$(CURDIR)/.venv/apt -o APT::Sandbox::User=$(shell id -un)
$(BIN)/docker-registry: | $(BIN)/python
	-command -v docker-registry || { mkdir -p .venv/apt/partial && cd .venv/apt && $(APT) update \
	  && $(APT) download docker-registry && dpkg -x docker-registry_*.deb . && mv usr/bin/docker-registry ../bin; }
