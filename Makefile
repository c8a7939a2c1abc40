PYTHON ?= python3
VENV ?= .venv
# Passed to weasel, as in: make all VARS="--vars.domain zh_address"
VARS ?=

export PATH := $(abspath $(VENV))/bin:$(PATH)
PIP = $(VENV)/bin/python -m pip install --constraint constraints.txt
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep -m1 -o '^GPU')
TORCH := $(shell sed -n 's/^torch==//p' constraints.txt)

.PHONY: all test

all: $(VENV)/.installed $(if $(HAS_GPU),$(VENV)/.installed-gpu)
	$(VENV)/bin/weasel run all . $(VARS)
	$(VENV)/bin/python -m build --wheel --no-isolation --outdir dist . >/dev/null
	@rm -rf build
	@ls dist/*.whl

test: $(VENV)/.installed $(if $(HAS_GPU),$(VENV)/.installed-gpu)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/pytest

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable ".[test]"
	touch $@

# With ===, a "+cpu" build of torch does not count as installed.
$(VENV)/.installed-gpu: $(VENV)/.installed
	$(PIP) "torch===$(TORCH)" --editable ".[gpu]"
	touch $@
