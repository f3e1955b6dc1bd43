PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-oldest lint sample

demo: .venv/installed
	$(BIN)/costkit evaluate examples/simulated_fraud.csv --target outcome

# Idle threads of OpenMP and BLAS must sleep, or they take the cores of the other test processes.
SLEEPING := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4
PYTEST := pytest -q -n auto --dist loadfile

test: .venv/installed-dev
	$(SLEEPING) $(BIN)/$(PYTEST)

# Also runs every pair of options on its own, in place of the covering array.
test-all: .venv/installed-dev
	$(SLEEPING) $(BIN)/$(PYTEST) --ignore tests/options/test_pairs.py
	$(SLEEPING) $(BIN)/pytest -q -n auto tests/options/test_pairs.py --all-pairs

# Each dependency at its lower bound. Old libraries warn of each other's deprecations.
TESTS ?= tests --ignore tests/test_manual.py --ignore tests/cli/test_cluster.py \
	--ignore tests/report/test_browser.py
test-oldest: .venv-oldest/installed
	$(SLEEPING) .venv-oldest/bin/$(PYTEST) -W ignore::DeprecationWarning $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers auto
	$(BIN)/lint-imports

# Rewrites the committed outputs and the API reference.
sample: .venv/installed-dev
	$(BIN)/costkit checklist --out outputs/skill-imbalanced-data.md
	$(BIN)/costkit evaluate examples/simulated_fraud.csv --target outcome --out outputs/sample
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	# imbalanced-learn, a peer in the tests, holds it back from the release that users get.
	$(BIN)/pip install -q --upgrade --no-deps scikit-learn
	touch $@ .venv/installed

.venv-oldest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)".*/\1==\2/p' $< > .venv-oldest/bounds.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/bounds.txt -e ".[test]"
	touch $@
