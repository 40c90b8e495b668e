# Each target installs what it needs into .venv and .tools.

UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .tools/uv/bin/uv)
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
SYNC := $(UV) sync --frozen --inexact
BIN := .venv/bin

.PHONY: demo test lint bench wheel-test install seaweedfs

demo: | $(filter .tools/%,$(UV))
	$(SYNC) --no-dev
	$(BIN)/tvmflow optimize --job deployments/jobs/hifigan.yaml

test: lint seaweedfs
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.suite

wheel-test: | $(filter .tools/%,$(UV))
	UV=$(UV) .ci/wheel-test

install: | $(filter .tools/%,$(UV))
	$(SYNC) --all-extras

seaweedfs:
	@test -x .tools/seaweedfs/bin/weed \
		|| { test -n "$(CONDA)" && $(CONDA) create --yes --quiet --prefix "$(CURDIR)/.tools/seaweedfs" --override-channels --channel conda-forge seaweedfs; } \
		|| echo "SeaweedFS was not installed (that takes micromamba, mamba or conda): the S3 tests fall back to moto's server."

.tools/uv/bin/uv:
	python3 -m pip install --quiet --target .tools/uv uv \
		|| { python3 -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv; }
