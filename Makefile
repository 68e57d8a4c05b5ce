# Every target does its own set-up, in a virtual environment beside this file.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-lowest lint api wheel benchmark-tools

demo: $(VENV)/.has-base
	$(BIN)/gslbnn demo

# CmdStan is installed and the models compiled first, so that no test waits for it.
test: $(VENV)/.has-test
	$(BIN)/gslbnn doctor --install
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow" $(PYTEST_ARGS)

test-slow: $(VENV)/.has-test
	$(BIN)/gslbnn doctor --install
	$(BIN)/python -m pytest -n 2 -m slow $(PYTEST_ARGS)

lint: $(VENV)/.has-lint $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The oldest release of each dependency that pyproject.toml allows.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)-lowest
	$(BIN)/uv pip install --quiet --python $(VENV)-lowest --resolution lowest-direct --editable ".[test]"
	$(VENV)-lowest/bin/python -m pytest -n 2 --dist loadfile -m "not slow" $(PYTEST_ARGS)

api: $(VENV)/.has-base
	$(BIN)/python tools/api_reference.py > docs/api.md

# Built from a copy, so that no binary enters the checkout's package.
wheel: $(VENV)/.has-wheel
	rm -rf build/wheel && mkdir -p build/wheel
	cp -r gslbnn_stan stan tools setup.py pyproject.toml README.md LICENSE build/wheel
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python build/wheel/tools/bundle.py
	$(BIN)/python -m build --wheel --outdir dist build/wheel

benchmark-tools: $(VENV)/.has-benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
