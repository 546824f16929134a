PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of commands, and where Python may keep no bytecode each would compile anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs services

demo: .venv/installed ## Tier 1 of the Mira-Titan template, from nothing to a report.
	test -f demo/campaign.toml || $(BIN)/emuherd init demo --template mira-titan
	$(BIN)/emuherd run demo

test: .venv/installed-dev services
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev ## The manual, as a site in docs/_build.
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning docs docs/_build

# Redis, nginx and Chromium, where apt can give them. Without one, pytest says which tests it skipped.
services:
	@missing=; \
	command -v redis-server >/dev/null || missing="redis-server"; \
	command -v nginx >/dev/null || [ -x /usr/sbin/nginx ] || missing="$$missing nginx"; \
	command -v chromium >/dev/null || missing="$$missing chromium"; \
	[ -z "$$missing" ] && exit 0; \
	[ "$$(id -u)" = 0 ] && sudo= || sudo="sudo -n"; \
	{ $$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive \
	  apt-get install -qq -y --no-install-recommends $$missing >/dev/null; } \
	  || echo "Couldn't install $$missing; the tests that need it are skipped."

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[dev]'
	touch $@ .venv/installed
