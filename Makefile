PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test test-slow lint bench docs setup clean

run: setup
	$(BIN)/assay prove --quick
	$(BIN)/assay fuzz --count 1000 --seed 1

test: setup
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not slow' $(PYTEST_FLAGS)

test-slow: setup
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow $(PYTEST_FLAGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m bench.programs

docs: $(READY)
	$(BIN)/python -m tests.docs.pages

# An editable install compiles nothing, and under PYTHONDONTWRITEBYTECODE every start would do it again.
setup: $(READY)
	@$(BIN)/python -m compileall -q assay/*

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

clean:
	rm -rf .venv .tools build dist *.egg-info
