PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
PACKAGES := analysis base dialect importers kernels passes pipelines planning runtime tools
QUICK := base dialect kernels planning analysis/test_analysis.py analysis/test_offsets.py analysis/test_panels.py \
	passes/test_calls.py passes/test_checks.py passes/test_concurrency.py passes/test_flow.py \
	pipelines/test_cases.py pipelines/test_state.py project/test_project.py runtime/test_process.py

.PHONY: demo bytecode quick test lint fuzz conformance bench clean

demo: .venv/.installed-run
	$(BIN)/python examples/demo.py

# Otherwise, where Python may not write bytecode, each of the tests' many processes compiles the source again.
bytecode: .venv/.installed-$(EXTRAS)
	$(BIN)/python -m compileall -q $(PACKAGES)

quick: bytecode
	$(BIN)/pytest -q -n auto $(QUICK:%=tests/%)

test: bytecode
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/bufplan
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/bufplan/$$package; done
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml $(PACKAGES:%=-p bufplan.%)

fuzz: .venv/.installed-$(EXTRAS)
	$(BIN)/python tests/fuzz.py

conformance: .venv/.installed-dev,conformance
	PYTHONPATH=tests $(BIN)/python -m conformance $(SUITES)

bench: .venv/.installed-bench
	$(BIN)/python benchmarks/run.py $(SECTIONS)

clean:
	rm -rf .venv build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed-run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
