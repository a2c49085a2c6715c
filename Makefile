PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/product
	$(BIN)/edge-avloc demo

test: $(VENV)/test
	$(BIN)/pytest

lint: $(VENV)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/product
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m bench.cost
	$(BIN)/python -m bench.interfaces
	[ ! -d ../shared ] || { PYTHON=$(BIN)/python bash .ci/ros && $(BIN)/python -m bench.ros --cpu; }

$(VENV)/product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/test: $(VENV)/product
	$(BIN)/pip install --quiet --editable '.[test]'
	$(BIN)/pip install --quiet --editable '.[live]' 2>/dev/null \
		|| echo "PyAudio needs a C compiler and portaudio19-dev; the tests of live capture will skip."
	touch $@

docs/snapshot.schema.json: edge_avloc/messages.py $(VENV)/product
	$(BIN)/python -c 'from edge_avloc.messages import snapshot_schema; print(snapshot_schema().decode(), end="")' > $@
