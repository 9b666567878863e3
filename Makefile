PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1
# The tests start many interpreters, which should not each compile every import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo model test lint test-frameworks test-backends

demo: .venv/base
	@$(BIN)/otel-attribution demo

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal --ignore tests/frameworks \
		-m "not backend and not browser"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The frameworks' instrumentors hold back the SDK, so they get an environment of their own.
test-frameworks: .venv-frameworks/ready
	.venv-frameworks/bin/pytest -q tests/frameworks

test-backends: .venv/dev
	.ci/install-backends
	$(BIN)/pytest -q --ignore tests/frameworks -m "backend or browser"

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
