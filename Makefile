PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PACKAGES := spec refimpl fastimpl proofs oracle

.PHONY: run test lint bench docs setup tree clean

run: setup
	$(BIN)/assay prove --quick
	$(BIN)/assay fuzz --count 1000 --seed 1

test: setup
	$(BIN)/pytest -q -n 2 $(PYTEST_FLAGS)

lint: $(READY) tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .tree && ../$(BIN)/mypy --config-file ../pyproject.toml -p assay
	cd .tree && ../$(BIN)/lint-imports ../pyproject.toml

bench: setup
	$(BIN)/python -m bench.programs

docs: $(READY)
	$(BIN)/python -m tests.docs.pages

# mypy, import-linter and editors need the installed shape: one package with five subpackages.
tree:
	@mkdir -p .tree/assay
	@find .tree/assay -maxdepth 1 -type l ! -exec test -e {} \; -delete
	@for path in assay/* $(PACKAGES); do \
	  name=$${path##*/}; \
	  [ $$name = __pycache__ ] || [ -L .tree/assay/$$name ] || ln -s ../../$$path .tree/assay/$$name; \
	done

# An editable install compiles nothing, and under PYTHONDONTWRITEBYTECODE every start would do it again.
setup: $(READY)
	@$(BIN)/python -m compileall -q assay $(PACKAGES)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

clean:
	rm -rf .venv .tree .tools build dist *.egg-info
