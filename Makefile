PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo up test lint bench

install: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Tallyflow needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement requirements.txt --editable .
	$(BIN)/python -m compileall -q pipelines
	touch $@

demo: install
	@$(BIN)/python -m pipelines.stack.demo

up: install
	@$(BIN)/tallyflow up

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ONLY)
