VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
VENV := .venv/python-$(VERSION)
INSTALL := $(BIN)/python -m pip install --quiet --compile --editable
KERNEL_TESTS := tests/instances tests/kernels tests/population tests/solvers tests/experiments/test_pinned_samples.py
# d4 and Ganak, the peers of the exact counter, have no build for a later Python.
PEER_VERSION := 3.11

# $(call create_venv,INTERPRETER,VERSION,DIRECTORY). If the interpreter is missing, uv finds or downloads one.
# uv is installed from / because pyenv's python3 fails where .python-version names a version that it lacks.
define create_venv
	$(1) -m venv --clear $(3) 2>/dev/null || { \
	    { command -v uv || (cd / && python3 -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install --quiet uv); } \
	    && PATH="$$PATH:$(CURDIR)/.uv/bin" uv venv --quiet --no-project --clear --python $(2) $(3) \
	    && $(3)/bin/python -m ensurepip --default-pip; } >/dev/null
endef

.PHONY: demo test test-bounds soak verify lint bench clean

demo: .venv/installed
	$(BIN)/randsat run sweeps/quickstart.toml
	$(BIN)/randsat plot sweeps/quickstart.toml
	@echo
	@echo "Try next, after '. $(BIN)/activate':"
	@echo "  randsat sql 'SELECT experiment, d, n, value, theory, z FROM agreement'"
	@echo "  randsat experiments"
	@echo "  randsat new xorsat.thresholds > mine.toml && randsat run mine.toml && randsat thresholds"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_OPTIONS)

test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(KERNEL_TESTS)

soak: .venv/installed-dev
	$(BIN)/pytest -m soak -s

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: .venv/installed-dev
	$(BIN)/python verification/verify.py

bench: .venv/installed .venv/peers/installed
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf .venv .uv build dist

$(VENV):
	$(call create_venv,$(PYTHON),$(VERSION),.venv)
	touch $@

# Without bytecode every Ray process compiles its imports again, and start-up takes 20 s.
.venv/installed: pyproject.toml $(VENV)
	$(INSTALL) .
	$(BIN)/python -m compileall -q randsat_ray
	touch $@

.venv/installed-dev: pyproject.toml $(VENV)
	$(INSTALL) '.[dev,postgres,solvers]'
	$(BIN)/python -m compileall -q randsat_ray
	touch $@ .venv/installed

.venv/peers/installed: $(VENV)
	$(call create_venv,python$(PEER_VERSION),$(PEER_VERSION),.venv/peers)
	.venv/peers/bin/python -m pip install --quiet d4solver pyganak
	touch $@
