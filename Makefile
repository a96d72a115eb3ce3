# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find cpp python -name '*.[ch]pp' -o -name '*.py' -o -name '*.pyi') CMakeLists.txt pyproject.toml
CPP := $(shell find cpp tests benchmarks -name '*.[ch]pp')

.PHONY: demo test lint format benchmark

demo: .venv/installed
	$(BIN)/python examples/flights.py

test: .venv/installed
	$(BIN)/python -m pytest -q

lint: .venv/installed .venv/linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)

format: .venv/linters
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

benchmark: .venv/installed
	-$(BIN)/pip install -q -r benchmarks/peers.txt
	$(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install -q ".[test]"
	@touch $@

.venv/linters: Makefile | $(BIN)/pip
	$(BIN)/pip install -q ruff==0.17.8 mypy==2.5.0 clang-format==23.1.8
	@touch $@
