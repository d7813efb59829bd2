PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick test-newest lint install gpu gpu-wheels tpu-compile tables

demo: install
	$(BIN)/promptjax classify --input=examples/reviews.csv --labels=negative,positive

test: install
	$(BIN)/pytest -n 2

# Without the tests that download pre-trained models.
test-quick: install
	$(BIN)/pytest -n 2 -m "not real"

# Python 3.12 resolves to a newer JAX than 3.11 does.
test-newest:
	$(MAKE) test-quick PYTHON=python3.12 VENV=.venv-newest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# On a machine with an NVIDIA GPU: parity and speed in one table, in eight minutes at most. It uses
# $(PYTHON) as it is and downloads nothing. docs/devices.md says what that Python needs.
WHEELS ?= build/wheels
gpu:
	$(PYTHON) benchmarks/gpu.py $(addprefix --wheels=,$(wildcard $(WHEELS))) $(GPU_FLAGS)

# What to carry to a GPU machine without a network.
gpu-wheels:
	rm -f $(WHEELS)/*.whl
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --python-version=3.12 \
		--platform=manylinux_2_28_x86_64 --platform=manylinux2014_x86_64 \
		--dest=$(WHEELS) --requirement=benchmarks/gpu_wheels.txt

# Measures again, and rewrites the docs' tables. ONLY picks commands by words that they contain.
tables: install
	$(BIN)/python benchmarks/tables.py $(ONLY)

# libtpu gets an environment of its own, where JAX cannot stumble on it, and no network.
tpu-compile:
	$(PYTHON) -m venv .venv-tpu
	.venv-tpu/bin/pip install --quiet --editable ".[tpu]"
	unshare --map-root-user --net .venv-tpu/bin/python benchmarks/tpu_compile.py

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "promptjax needs Python 3.11 or newer; name one as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# minicons needs transformers 4, so the benchmarks' peers have an environment of their own.
.venv-peers:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet torch==2.13.0 "transformers==4.57.*" minicons==0.3.39 "lm-eval[hf]==0.4.13" \
		setfit bertopic ppi-python "model2vec[distill]" onnx onnxruntime llama-cpp-python gguf sentencepiece protobuf
