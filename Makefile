# TensorFlow 2.18 has wheels for these two versions of Python.
SUITABLE = import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c '$(SUITABLE)' 2>/dev/null && echo $$python && break; done)
ENGINE_EXTRA = import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["engine"], sep="\n")
BIN = .venv/bin
PYTEST = $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
INSTALL ?= $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: lab test test-slow test-separate lint docs install pins

lab: .venv/installed
	$(BIN)/tfviz lab $(LAB_FLAGS)

test: .venv/installed .venv/browser
	$(PYTEST) -m 'not slow' $(TEST_FLAGS)

# Runs the tests that `make test` has no time for. Run it before a release.
test-slow: .venv/installed .venv/browser
	$(PYTEST) -m slow $(TEST_FLAGS)

# Installs a wheel beside another TensorFlow, and runs it with an engine of its own.
test-separate: .venv/installed
	tests/separate/run $(BIN)/uv

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm install --no-package-lock --no-audit --no-fund --silent
	npx eslint .

# Builds the manual into site/. A dead link fails the build.
docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

install: .venv/installed

# Renews the versions in the engine that tfviz installs for itself.
pins: .venv/installed
	$(BIN)/python -c '$(ENGINE_EXTRA)' | grep -v ^pandas | $(BIN)/uv pip compile - --quiet --python-version 3.11 \
		--no-strip-markers --no-annotate --custom-compile-command 'make pins' $(PIN_FLAGS) \
		--output-file tfviz/engine/requirements.txt

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "This install holds TensorFlow 2.18, which needs Python 3.11 or 3.12. With a later Python, run 'pip install .' and 'tfviz lab'. Or run: make PYTHON=/path/to/python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing tfviz and TensorFlow into .venv. The first time takes a few minutes."
	$(INSTALL) -e '.[dev]'
	touch $@

# Without a browser the tests that need one are skipped, and pytest says so.
.venv/browser: | .venv/installed
	command -v chromium-headless-shell || command -v chromium || command -v chromium-browser \
		|| $(BIN)/playwright install chromium || true
	touch $@
