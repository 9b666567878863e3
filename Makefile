PYTHON ?= python3
BIN := .venv/bin
OWN_ENVIRONMENTS := --ignore tests/frameworks --ignore tests/vendors
export ORT_DISABLE_TELEMETRY := 1
# The tests start many interpreters, which should not each compile every import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo model test lint test-frameworks test-vendors test-backends test-sdks

demo: .venv/base
	@$(BIN)/otel-attribution demo

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal $(OWN_ENVIRONMENTS) \
		-m "not backend and not browser"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The frameworks' instrumentors hold back the SDK, so they get an environment of their own.
test-frameworks: .venv-frameworks/ready
	.venv-frameworks/bin/pytest -q tests/frameworks

# So do the vendors' SDKs. One worker starts Phoenix while the other runs the rest.
# Their pytest plug-ins are not loaded, as Phoenix's imports its whole server.
test-vendors: .venv-vendors/ready
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv-vendors/bin/pytest -q -p xdist.plugin -n 2 \
		--dist loadfile tests/vendors

test-backends: .venv/dev
	.ci/install-backends
	$(BIN)/pytest -q $(OWN_ENVIRONMENTS) -m "backend or browser"

test-sdks:
	PYTHON=$(PYTHON) .ci/sdk-matrix

# Rebuilds the fitted files that ship. benchmarks/datasets/README.md says what DATA holds.
model: .venv/dev
	$(BIN)/python -m benchmarks.rebuild "$(or $(DATA),$(error name the public runs: make model DATA=FOLDER))"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# torch comes first, so that the tests run on a known version.
.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/base

.venv-frameworks/ready: pyproject.toml tests/frameworks/constraints.txt
	$(PYTHON) -m venv .venv-frameworks
	.venv-frameworks/bin/pip install --quiet --editable '.[frameworks]' \
		--constraint tests/frameworks/constraints.txt
	@touch $@

# Phoenix has thousands of modules that its tests never import.
.venv-vendors/ready: pyproject.toml tests/vendors/constraints.txt
	$(PYTHON) -m venv .venv-vendors
	.venv-vendors/bin/pip install --quiet --no-compile --editable '.[vendors]' \
		--constraint tests/vendors/constraints.txt
	@touch $@
