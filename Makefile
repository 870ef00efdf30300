PYTHON ?= python3
BIN := .venv/bin
NODE_MODULES := .venv/node_modules
PYTEST_OPTIONS := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-quick check

setup: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

$(NODE_MODULES)/.bin/biome: | setup
	npm install --prefix .venv --no-audit --no-fund axe-core@4 @biomejs/biome@2

demo: setup
	$(BIN)/whichreal demo

test test-quick: export OMP_NUM_THREADS = 1

test: setup
	$(BIN)/pytest $(PYTEST_OPTIONS)
	$(BIN)/python -m tests.run_on_postgres $(PYTEST_OPTIONS)

test-quick: setup
	$(BIN)/pytest $(PYTEST_OPTIONS) -m "not slow"

check: setup $(NODE_MODULES)/.bin/biome
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(NODE_MODULES)/.bin/biome lint --error-on-warnings
