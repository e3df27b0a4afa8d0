PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/services/bin

.PHONY: install tools demo test lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	touch $@

tools: install
	scripts/install-tools

demo: install
	$(BIN)/bisector run examples/cases/gan-manual-optimization-stale-gradients/repro.py --good 1.0.4 --bad 1.2.10

# Two workers more than there are cores, since many tests wait for a process or a lease.
# Without bytecode, each of thousands of trials and commands would compile its source: neither the sandbox nor
# PYTHONDONTWRITEBYTECODE lets them keep it. NumPy's idle threads would spin beside the planner's tiny arrays.
test: tools
	$(BIN)/python -m compileall -q api bisector cli migrations workers
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n $$(($$(nproc) + 2)) --maxprocesses 4 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: install
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o constraints.txt
