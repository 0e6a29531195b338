PYTHON ?= python3
PARAMS ?= params/quickstart.yml
BIN := .venv/bin

.PHONY: run test lab bench gpu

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

gpu: .venv/.installed-test .venv/.installed-bench  ## on a card: check and time CUDA graphs, then the base-size studies
	$(BIN)/pytest tests/test_graphs.py tests/test_fast_path.py
	$(BIN)/python benchmarks/run.py training:bert:roberta whole_run:stormfront:hateval
	for study in bert-base-corpora general-leads general general-large few-labels hatebert-base; do \
		$(BIN)/arlhad run params/$$study.yml $(ARGS) || exit; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/.installed
