# Needs Python 3.15 or later, make and a C compiler. `make PYTHON=python3.15 ...` chooses the Python.
PYTHON ?= python3
BIN := .venv/bin
# uv compiles no bytecode, so let Python cache that of the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python \
	--constraint constraints.txt --editable

.PHONY: report test lint lint-scripts benchmarks docs gallery

report: .venv/.run
	$(BIN)/simstat run

test: lint
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs Node.js 26, and so is no part of `make test`. CI runs both.
lint-scripts:
	npx --yes @biomejs/biome@2.6.13 ci --error-on-warnings

benchmarks: .venv/.benchmarks
	$(BIN)/python -m benchmarks
	$(BIN)/python -m benchmarks.paths --nearby
	$(BIN)/python -m benchmarks.paths hard
	$(BIN)/python -m benchmarks.solve
	$(BIN)/python -m benchmarks.fixed_costs
	$(BIN)/python -m benchmarks.waits
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.page

docs: .venv/.run
	$(BIN)/python scripts/config_reference.py > docs/config-reference.md

gallery: .venv/.test
	$(BIN)/python scripts/gallery.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "simstat needs Python 3.15+")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.run
