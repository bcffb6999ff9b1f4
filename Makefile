PYTHON ?= python3
BIN := .venv/bin
# For the tools, of which most modules are never imported.
QUICKLY := -q --disable-pip-version-check --no-compile --no-deps

.PHONY: run demo environments test check bench peers isolation soak compat requirements

run: .venv/run.stamp
	@$(BIN)/python manage.py serve $(ARGS)

demo: .venv/run.stamp
	@$(BIN)/python manage.py demo $(ARGS)

environments: .venv/dev.stamp .venv/user/stamp .venv/tools/stamp $(if $(shell command -v npm),.venv/generators/stamp)

test: environments
	$(BIN)/python -m pytest -n 3 --dist loadgroup $(ARGS)

check: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

bench: .venv/dev.stamp
	$(BIN)/python -m benchmarks $(ARGS)

# Needs Go and Linux.
peers: .venv/dev.stamp
	$(BIN)/python -m benchmarks.peers $(ARGS)

isolation: .venv/dev.stamp
	$(BIN)/python -m benchmarks.isolation $(ARGS)

soak: .venv/dev.stamp
	$(BIN)/python -m benchmarks.soak $(ARGS)

# Needs micromamba, mamba or conda.
compat: .venv/dev.stamp
	$(BIN)/python -m tests.compat $(ARGS)

# Pins the dependencies that pyproject.toml states.
requirements: .venv/dev.stamp
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.txt -o requirements-dev.txt
	printf 'schemathesis>=4.32\nopenapi-python-client\n' | $(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate - \
		-o tests/service/tools.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hooklane needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/run.stamp: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -r requirements.txt
	@touch $@

.venv/dev.stamp: requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install $(QUICKLY) -r requirements-dev.txt
	@touch $@ .venv/run.stamp

# Tests and benchmarks start Hooklane from this environment, which holds only what a user installs.
.venv/user/stamp: requirements.txt | $(BIN)/python
	$(BIN)/python -m venv --clear .venv/user
	.venv/user/bin/python -m pip install -q --disable-pip-version-check -r requirements.txt
	@touch $@

# Apart from the rest, because Schemathesis needs an older jsonschema-rs than Hooklane does.
.venv/tools/stamp: tests/service/tools.txt | $(BIN)/python
	$(BIN)/python -m venv --clear .venv/tools
	.venv/tools/bin/python -m pip install $(QUICKLY) -r $<
	@touch $@

.venv/generators/stamp: | $(BIN)/python
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/generators \
		openapi-typescript@7 openapi-fetch@0.14 typescript@5
	@touch $@
