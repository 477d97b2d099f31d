# `make demo` and `make test` need neither root nor anything outside this directory.

CARGO ?= cargo
PYTHON ?= python3
VENV ?= target/venv
FUZZ_SECONDS ?= 180
HOST = $(or $(shell rustc -vV | sed -n 's/^host: //p'),$(error Rust is missing: README.md lists what to install))

# Both binaries are copied to machines with older C libraries, so they are linked statically.
RELEASE = RUSTFLAGS="-C target-feature=+crt-static" $(CARGO) build --locked --release --target $(HOST)

# Building and testing the same packages keeps their features the same, so nothing is built twice.
TESTED := --locked --workspace --exclude coven-bench

# The tests wait more than they compute, so they have more workers than a small machine has cores.
PYTEST := $(VENV)/bin/pytest -q --dist loadgroup --durations 5 $(PYTEST_FLAGS)
SHELL_SCRIPTS = $(shell git ls-files -z | xargs -0 grep -d skip -IlE -m1 '^\#!.*\b(ba)?sh$$' | grep -vE '\.(md|py|rs)$$')

.PHONY: build debug charms demo dist fuzz test test-rust test-e2e test-clouds bench record-release lint fmt wasm-rustc
.NOTPARALLEL:

build: wasm-rustc
	$(RELEASE) -p coven -p coven-agent
	install -D -t target/release target/$(HOST)/release/coven target/$(HOST)/release/coven-agent

debug: wasm-rustc
	$(CARGO) build $(TESTED) --all-targets

charms: $(VENV)/.test
	$(VENV)/bin/python examples/charms/pack.py target/charms

demo: build charms
	scripts/demo target/release/coven target/charms

dist: build charms
	scripts/dist target/release target/charms target/dist

test: test-rust test-e2e

test-rust: debug
	$(CARGO) test $(TESTED)

test-e2e: debug $(VENV)/.test
	$(PYTEST) -n 4 tests/e2e

# Needs the packages in tests/clouds/packages.txt. The tests that make networks need root.
test-clouds: debug $(VENV)/.clouds
	$(PYTEST) -n 5 tests/clouds

bench: build charms $(VENV)/.clouds
	$(RELEASE) -p coven -p coven-agent -p coven-bench --bin coven-bench --bin coven-swarm
	$(VENV)/bin/python examples/charms/pack.py target/charms tests/bench/talker
	COVEN_BIN=target/release PYTHONPATH=tests $(VENV)/bin/python -m bench.run \
		target/$(HOST)/release/coven-bench target/charms target/bench.json

# Needs cargo-fuzz. Each parser gets FUZZ_SECONDS.
fuzz:
	scripts/fuzz $(FUZZ_SECONDS) $(PARSERS)

record-release: debug $(VENV)/.clouds
	PYTHONPATH=tests $(VENV)/bin/python -m released.record

lint: wasm-rustc $(VENV)/.clouds
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --features coven-fuzz/libfuzzer -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	shellcheck $(SHELL_SCRIPTS)

fmt: $(VENV)/.test
	$(CARGO) fmt --all
	$(VENV)/bin/ruff format

# Finds or installs a compiler for the plugins.
wasm-rustc:
	@scripts/wasm-rustc >/dev/null

$(VENV)/.test: tests/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

$(VENV)/.clouds: tests/requirements-clouds.txt $(VENV)/.test
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@
