PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: venv demo quick test lint lock

venv: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	@# pip does this for all but an editable install, and Python may be told not to.
	$(BIN)/python -m compileall -q mlirinspect
	touch $@

demo: venv
	$(BIN)/mlirinspect lower hf:distilbert/distilgpt2

# These touch every layer, and need no download, no browser and few new processes.
QUICK := $(addprefix tests/,ir records reference process compare/test_diff.py runtime/test_jit.py \
	test_private_names.py cli/test_command_line.py sources/test_ir_files.py sources/test_dump_logs.py \
	pytorch/test_importer.py diagnose/test_pin.py diagnose/numerics/test_check.py \
	workarounds/transforms/test_importer_gaps.py upstream/test_lookup.py sweeps/test_verdicts.py)

quick: venv
	$(BIN)/pytest --numprocesses auto --dist loadfile --quiet $(QUICK)

test: venv
	$(BIN)/pytest --numprocesses auto --dist loadfile

node_modules/.package-lock.json: package-lock.json
	npm ci --silent

lint: venv node_modules/.package-lock.json
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# Pins what .venv holds. Local labels such as +cpu go, so that any build of torch fits.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock
