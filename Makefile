PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
PACKAGES := analysis dialect importers kernels passes pipelines planning runtime tools

.PHONY: demo test lint fuzz bench clean

demo: .venv/.installed-run
	$(BIN)/python examples/demo.py

test: .venv/.installed-$(EXTRAS)
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/bufplan
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typing/bufplan/$$package; done
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml $(PACKAGES:%=-p bufplan.%)

fuzz: .venv/.installed-$(EXTRAS)
	$(BIN)/python tests/fuzz.py

bench: .venv/.installed-bench
	for run in memory.py 'memory.py --passes' speed.py 'speed.py --peers' 'speed.py --threads 2' published.py releases.py reuse.py lengths.py packing.py scale.py weights.py; do \
	  $(BIN)/python benchmarks/$$run || exit; done
	$(BIN)/python benchmarks/architectures.py build/models
	for size in small large; do $(BIN)/python benchmarks/peers.py build/models/$$size || exit; done
	for models in ../shared/long build/models/small build/models/large; do for run in memory.py releases.py; do \
	  $(BIN)/python benchmarks/$$run --models $$models || exit; done; done
	$(BIN)/python benchmarks/lengths.py --models build/models/decoders
	$(BIN)/python benchmarks/tiny.py
	$(BIN)/python benchmarks/tiny_architectures.py build/models/tiny
	$(BIN)/python benchmarks/tiny.py --models build/models/tiny --cores m4,m55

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
