PYTHON ?= python3
PARAMS ?= params/quickstart.yml
BIN := .venv/bin

.PHONY: run test lab bench

run: .venv/.installed  ## one experiment, ending on its table: make run PARAMS=params/stormfront.yml
	$(BIN)/arlhad run $(PARAMS) $(ARGS)

test: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 $(ARGS)

lab: .venv/.installed
	$(BIN)/jupyter lab $(ARGS)

bench: .venv/.installed-bench  ## all of benchmarks/, or some: make bench ONLY="training scoring"
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/.installed
