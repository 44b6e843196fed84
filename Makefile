# Each target sets up what it needs. `make help` lists them.
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
ARGS ?=

BIN := $(abspath $(VENV))/bin
# MPI's launcher and the linters are found through PATH.
export PATH := $(BIN):$(PATH)
# Many tests start a process, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE
# Neighbouring tests share pipelines, and work stealing keeps them in one process.
PARALLEL = -n $(WORKERS) --dist=worksteal
INTERRUPT_TESTS = tests/gpu/test_interrupts.py tests/autograd/test_interrupted_modes.py tests/test_uninterrupted.py
LIBRARY_TESTS = $(patsubst %,tests/parity/libraries/%.py,recipes ranks imported_first)

.PHONY: help demo web-demo test exhaustive newest-python interrupts parity torch-versions transformers-tests libraries op-db pyg-tests browser matrix portability assembly lint bench fuzz export-sweep array-api bits adapter git mock-gpu clean
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /make \1\t/p' Makefile | expand -t 25
	@echo 'ARGS="..." goes to the underlying command.'

demo: $(VENV)/.has-demos adapter ## train a graph network on digits
	$(BIN)/python demos/node_classification.py $(ARGS)

web-demo: $(VENV)/.has-pyg adapter ## export a PyG model, and serve a page on which you edit its graph
	$(BIN)/python demos/web_demo.py $(ARGS)

test: $(VENV)/.has-test adapter git mock-gpu ## run the tests and doctests
	$(BIN)/python -m pytest $(PARALLEL) --ignore=tests/parity --ignore=tests/browser $(ARGS)

exhaustive: ## run the tests with every combination of layouts, dtypes and vmap
	WGTENSOR_TEST_EXHAUSTIVE=1 $(MAKE) test

newest-python: $(VENV)/newest/.created ## run the tests on Python 3.14, from conda-forge
	$(MAKE) test VENV=$(VENV)/newest

interrupts: ## run the tests of Ctrl-C on that Python, whose signals come at other places
	$(MAKE) newest-python ARGS="$(INTERRUPT_TESTS) $(ARGS)"

parity: $(VENV)/.has-parity $(VENV)/vision/.created adapter ## compare with PyTorch
	$(BIN)/python -m pytest $(PARALLEL) tests/parity $(ARGS)

libraries: $(VENV)/.has-parity $(VENV)/vision/.created adapter ## run longer jobs of transformers, PEFT, diffusers and their kin
	$(BIN)/python -m pytest $(PARALLEL) $(LIBRARY_TESTS) $(ARGS)

torch-versions: $(VENV)/.has-test adapter ## run the PyTorch device on torch 2.12 and 2.14, from conda-forge
	$(BIN)/python -m scripts.torch_versions $(VENV) $(ARGS)

transformers-tests: $(VENV)/.has-parity ## run transformers' tests on the CPU, with and without the device's import
	$(BIN)/python -m tests.parity.device.transformers_suite $(ARGS)

op-db: $(VENV)/.has-parity adapter ## run all of PyTorch's samples of its ops and modules, in three dtypes
	status=0; for dtype in float32 float64 complex64; do \
		$(BIN)/python -m tests.parity.device.databases --dtype $$dtype $(ARGS) || status=1; \
	done; exit $$status

pyg-tests: $(VENV)/.has-parity adapter ## run PyTorch Geometric's own tests, from the folder PYG_TESTS
	$(BIN)/python -m tests.parity.device.pyg_suite "$(PYG_TESTS)" $(ARGS)

browser: $(VENV)/.has-browser adapter ## run exported models in headless Chromium and Firefox
	@$(BIN)/python -m scripts.browsers
	$(BIN)/python -m pytest $(PARALLEL) tests/browser $(ARGS)

matrix: $(VENV)/.has-test adapter ## run the kernel tests on every software driver
	$(BIN)/python -m scripts.matrix $(PARALLEL) $(ARGS)

portability: $(VENV)/.has-portability adapter ## compile every shader for Vulkan, browsers, Metal and Direct3D
	$(BIN)/python -m scripts.portability -n $(WORKERS) $(ARGS)

assembly: $(VENV)/.has-test adapter ## report on the code that AMD's compiler makes of the kernels
	$(BIN)/python -m scripts.portability.assembly -n $(WORKERS) $(ARGS)

lint: $(VENV)/.has-lint ## run ruff, mypy and import-linter; for JavaScript, Biome and tsc
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.lint_javascript

bench: $(VENV)/.has-test adapter ## time wgtensor beside its peers
	@$(MAKE) --no-print-directory $(VENV)/.has-peers || echo 'Going on without the peers.'
	$(BIN)/python -m scripts.bench $(ARGS)

fuzz: $(VENV)/.has-test adapter ## run random programs against a reference
	$(BIN)/python -m tests.fuzz $(ARGS)

export-sweep: $(VENV)/.has-test adapter ## export every op with all its sizes named, and compare it at other sizes
	$(BIN)/python -m tests.sharing.sweep $(ARGS)

array-api: $(VENV)/.has-standard adapter ## run data-apis/array-api-tests, from the folder ARRAY_API_TESTS
	$(BIN)/python -m scripts.array_api_tests "$(ARRAY_API_TESTS)" $(PARALLEL) $(ARGS)

bits: $(VENV)/.has-test adapter ## show which results are bit-identical across drivers
	$(BIN)/python -m scripts.compare_bits $(ARGS)

clean: ## remove the environment, the unpacked drivers and tools, and the caches
	rm -rf .venv .drivers node_modules build dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

adapter:
	@$(BIN)/python -m scripts.drivers

# One test installs the package from a git URL.
git:
	@command -v git >/dev/null || $(BIN)/python -m scripts.apt git

# The tests compile a Vulkan driver that poses as a GPU.
mock-gpu:
	@$(BIN)/python -m tests.gpu.mock

$(VENV)/.created:
	$(PYTHON) -m scripts.make_venv $(VENV)
	@touch $@

$(VENV)/newest/.created: $(VENV)/.created
	$(BIN)/python -c 'from scripts.drivers import conda_create; conda_create("$(abspath $(@D))", "python=3.14")'
	@touch $@

# Out of the environment's way, for the reason that tests/parity/vision.py gives.
$(VENV)/vision/.created: $(VENV)/.created
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(@D) torchvision==0.28.0 timm
	@touch $@

# Most modules of the large packages are never imported, so compiling them all would waste a minute.
$(VENV)/.has-%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	@touch $@
