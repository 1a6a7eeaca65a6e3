PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/product
	$(BIN)/stream-learner demo $(ARGS)

test: $(VENV)/tools
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/tools
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/tools: $(VENV)/product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
