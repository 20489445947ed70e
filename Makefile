# Every target first creates .venv and finds or installs the simulators.

PYTHON ?= python3
JOBS ?= 2
BIN := .venv/bin
SQNET := $(BIN)/sqnet
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
INSTALLED := .venv/.installed

.PHONY: demo test lint regression bench reproduce setup clean
.NOTPARALLEL:

demo: setup
	$(SQNET) train mlp --data wbc -o build/demo/wbc.onnx
	$(SQNET) generate build/demo/wbc.onnx --data wbc -o build/demo/wbc
	$(SQNET) evaluate build/demo/wbc --data wbc -o build/demo/wbc.html
	$(SQNET) verify build/demo/wbc --data wbc --sim icarus
	$(SQNET) verify build/demo/wbc --data wbc --sim verilator
	$(SQNET) generate faa-cnn -o build/demo/faa-cnn
	$(SQNET) verify build/demo/faa-cnn --sim verilator
	@echo
	@echo "Both designs equal their golden models. The files are in build/demo:"
	@echo "  wbc/        the breast-cancer network: Verilog, design.json, test reports"
	@echo "  wbc.html    its accuracy in float and in fixed point"
	@echo "  faa-cnn/    FAA-CNN, trained on synthetic slices"

test: setup lint
	$(BIN)/pytest -n $(JOBS) --junitxml build/test.xml

regression: setup
	$(BIN)/pytest -n $(JOBS) -m regression -p resuming --resume build/regression \
		--junitxml build/regression.xml

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy -p sqnet

bench: setup .venv/.peers
	@for script in benchmarks/*.py; do echo "== $$script"; $(BIN)/python $$script || failed=1; done; \
	test -z "$$failed"

reproduce: setup
	@test -n "$(DATA)" || { echo "usage: make reproduce DATA=<folder or zip of CT slices>" >&2; exit 2; }
	$(SQNET) reproduce --data "$(DATA)" -o build/reproduce

setup: $(INSTALLED)
	@$(SQNET) doctor --install > /dev/null

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("sqnet needs Python 3.11 or newer: make PYTHON=python3.12 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) '.[dev]'
	touch $@

.venv/.peers: $(INSTALLED)
	$(PIP) '.[bench]'
	touch $@

clean:
	rm -rf build
