PYTHON ?= python3
BIN := .venv/bin
LOCAL_UV := .uv/bin/uv
export UV := $(or $(shell command -v uv),$(LOCAL_UV))

.PHONY: install demo test test-unit test-exports test-windows lint types docs wheel-check bench train lock

# uv provides the Python in .python-version and the library versions in uv.lock.
install: | $(UV)
	"$(UV)" sync --quiet --locked

# Outside the checkout, a version manager does not apply .python-version to $(PYTHON).
$(LOCAL_UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv

demo: install
	$(BIN)/wardcast demo --workspace demo

test-unit: install
	$(BIN)/pytest -n 2 tests/unit

# The long integration tests come first, so that the unit tests fill the workers to the end. They
# often wait for a server, so two cores have room for three workers.
test: install
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

# The property test of the reader, on 10,000 simulated exports.
test-exports: install
	$(BIN)/python benchmarks/exports.py

# The wheel on Python for Windows, under Wine.
test-windows: install
	tests/windows/run-under-wine

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache

types: install
	$(BIN)/mypy --num-workers 2 -p wardcast

docs: install
	$(BIN)/python docs/generate_python_reference.py

wheel-check: install
	.ci/check-wheel

# RELEASE names the wardcast command of another release, to time it in the same run.
bench: install .venv-peers/installed
	$(BIN)/python benchmarks/speed.py --peers .venv-peers/bin/python $(if $(RELEASE),--release $(RELEASE))

# Rebuilds the pretrained networks from a seed, on simulated series alone.
train: install
	$(BIN)/python -m wardcast.models.pretrained.training models/pretrained/weights

# The peers need an older pandas than wardcast does, so they have a separate environment.
.venv-peers/installed: | $(UV)
	"$(UV)" venv --quiet --clear .venv-peers
	"$(UV)" pip install --quiet --python .venv-peers/bin/python statsforecast
	touch $@

lock: | $(UV)
	"$(UV)" lock --upgrade
