PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo figure test test-oldest lint docs bench clean

demo: $(VENV)/.cli
	$(BIN)/python examples/diabetes_table.py demo
	$(BIN)/stopwise fit demo/patients.csv --target progression --out demo/model.stopwise --report demo/report.html
	$(BIN)/stopwise evaluate demo/model.stopwise demo/new.csv
	$(BIN)/stopwise predict demo/model.stopwise demo/new.csv --keep patient --interval 0.9 --explain --out demo/predictions.csv
	@head -3 demo/predictions.csv
	$(BIN)/python examples/demo.py

figure: $(VENV)/.plot
	$(BIN)/python examples/figure_1.py

# Each worker has one core, so its BLAS gets one thread. Many tests start a process, so
# bytecode is kept even where containers turn that off.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadgroup

# The same tests, with the lowest version of each dependency that pyproject.toml allows. PyTorch
# stays at the tests' own version.
OLDEST := $(VENV)/oldest
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip compile --quiet pyproject.toml --extra all --extra fast --python $(OLDEST) \
		--resolution lowest-direct --only-binary :all: --no-deps --output-file $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/floors.txt --editable ".[dev]"
	touch $(OLDEST)/.core $(OLDEST)/.dev
	$(MAKE) test VENV=$(OLDEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ruff, on the path, wraps long signatures.
docs: $(VENV)/.docs
	$(BIN)/python tools/docs_site.py
	PATH="$(abspath $(BIN)):$$PATH" zensical build --strict --config-file build/site/mkdocs.yml
	rm -rf site && mv build/site/html site

# For example: make bench ARGS="--data path/to/folder tall sparse"
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build demo site .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@

$(VENV)/.cli $(VENV)/.plot $(VENV)/.bench $(VENV)/.docs: $(VENV)/.core
	$(BIN)/python -m pip install --quiet --editable ".[$(subst .,,$(@F))]"
	touch $@
