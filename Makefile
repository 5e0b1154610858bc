PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint pytest install docs

demo: .venv/.core
	$(BIN)/llm-triage demo --out runs/demo $(DEMO_OPTIONS)

test:
	$(MAKE) --jobs 2 lint pytest

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: .venv/.all
	$(BIN)/pytest --numprocesses 2 --dist worksteal

install: .venv/.all

docs: .venv/.core
	$(BIN)/python -m llm_triage.results > docs/results.schema.json
	$(BIN)/python docs/generate.py

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.all: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[behaviour,documents,quantised,dev]'
	touch $@ .venv/.core
