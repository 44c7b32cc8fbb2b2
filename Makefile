PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test test-e2e test-fast test-lowest test-newest test-versions test-operators test-node lint soak bench guards image-test manifests dist venv lock

demo: $(READY)  ## Watch it collect on a throwaway control plane
	$(BIN)/python -m tests.tools.demo

# The tests mostly wait, so three run at once. A file stays on one worker, as its tests share a staged scene.
test: $(READY)  ## The tests, on a real API server and PostgreSQL; ARGS goes to pytest
	$(BIN)/python -m pytest -m "not e2e" --numprocesses 3 --dist loadfile $(ARGS)

test-e2e: $(READY)  ## The rest: real Kueue, Prometheus and the slow scenes; the first run builds Kueue
	$(BIN)/python -m pytest -m e2e --numprocesses 3 --dist loadfile $(ARGS)

test-fast: $(READY)  ## Only the tests that need no cluster
	$(BIN)/python -m pytest --fast --numprocesses 2 --dist loadfile -q -rfE $(ARGS)

test-lowest: $(READY)  ## test-fast with the oldest dependencies that pyproject.toml allows
	$(BIN)/python -m tests.tools.environments lowest $(ARGS)

test-newest: $(READY)  ## test-fast on Python 3.13
	$(BIN)/python -m tests.tools.environments newest $(ARGS)

test-versions: $(READY)  ## Real Kueue at three versions, and the JobSet operator; not part of CI
	$(BIN)/python -m tests.tools.versions $(ARGS)

# With CI set, an operator that cannot be built is a failure and not a skip.
test-operators: $(READY)  ## Real operators and real MultiKueue; ARGS goes to pytest; not part of CI
	CI=true $(BIN)/python -m pytest tests/tools/operators/matrix.py tests/tools/operators/multikueue.py $(ARGS)

test-node: $(READY)  ## The image and the chart on a real kubelet; needs root and buildah; not part of CI
	$(BIN)/python -m pytest --durations 10 $(or $(ARGS),tests/node)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(READY)  ## Ten minutes of Jobs, faults and kills on real Kueue
	$(BIN)/python -m tests.tools.soak $(ARGS)

bench: $(READY)  ## The figures in docs/performance.md
	$(BIN)/python -m tests.tools.bench $(ARGS)

guards: $(READY)  ## Remove each safety guard in turn, and see a test fail
	$(BIN)/python -m tests.tools.guards $(ARGS)

image-test: $(READY)  ## Only the image's part of test-node
	$(BIN)/python -m pytest tests/node/test_image.py $(ARGS)

manifests: $(READY)  ## Render deploy/manifests from the chart
	$(BIN)/python -m tests.tools.render

dist: $(READY)  ## The wheel, the source archive and the packaged chart, in dist/
	$(BIN)/python -m tests.tools.dist dist

venv: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -c 'import sys; sys.exit("kueue-gc needs Python 3.11 or later; set PYTHON=" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --require-hashes -r requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

LOCK := uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

lock:  ## Pin the dependencies afresh; needs uv
	$(LOCK) pyproject.toml -o requirements.txt
	$(LOCK) pyproject.toml --extra dev -c requirements.txt -o requirements-dev.txt
