PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-tools lint bench

demo: .venv/demo-ready
	$(BIN)/tolerate demo

test: .venv/dev-ready
	$(BIN)/pytest -n 3 --dist loadfile -m "not tools"

# The tests that first fetch large tools: the TypeScript compiler, Pulumi's types and OpenTofu.
test-tools: .venv/dev-ready
	$(BIN)/pytest -m tools

lint: .venv/dev-ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[sandbox]'
	touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
