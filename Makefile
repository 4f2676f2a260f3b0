# Each target first makes .venv, and installs what it needs there.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# EXTRAS=dev,train adds PyTorch, which is large, and with it the tests of training.
EXTRAS ?= dev
DEV := .venv/installed-$(EXTRAS)

.PHONY: demo test lint docs package

demo: .venv/installed
	$(BIN)/sksep demo -o demo --force

test: $(DEV)
	$(BIN)/pytest $(ARGS)

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(DEV)
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

package: $(DEV)
	$(BIN)/python scripts/check_install.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(DEV): pyproject.toml setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$(EXTRAS)]"
	touch $@
