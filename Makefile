MPIRUN ?= mpirun
TARGET := $(or $(CARGO_TARGET_DIR),target)
SPIDERCUBE := $(TARGET)/release/spidercube
DEMO := $(TARGET)/demo
VENV := $(abspath $(TARGET))/venv/bin
PREFIX ?= $(HOME)/.local

# Each command sees what tools/setup has installed without root.
SHELL := bash
export BASH_ENV := $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/spidercube/environment

# Lets Open MPI start 32 ranks on fewer cores, and as root.
export OMPI_ALLOW_RUN_AS_ROOT := 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM := 1
export OMPI_MCA_rmaps_base_oversubscribe := 1
export PRTE_MCA_rmaps_default_mapping_policy := :oversubscribe

# Most tests wait for other processes.
export RUST_TEST_THREADS ?= 4

.PHONY: build libraries install wheel headers docs demo test test-rust test-bindings test-installed bench bench-bindings lint test-mpich test-sites kills seeds planted-bugs disk-seeds planted-disk-bugs

build:
	tools/setup build
	cargo build --release --locked -p spidercube-cli

libraries:
	tools/setup build
	cargo build --release --locked -p spidercube-cli -p spidercube-c -p spidercube-tracker-c

install: libraries
	tools/install $(TARGET)/release "$(PREFIX)"

wheel:
	tools/setup wheel
	$(VENV)/maturin build --release --locked -m apps/bindings/python/Cargo.toml --out $(TARGET)/wheels

headers:
	cargo build --locked -p spidercube-headers
	$(TARGET)/debug/spidercube-headers runtime/bindings/c >runtime/bindings/c/include/spidercube.h
	$(TARGET)/debug/spidercube-headers apps/bindings/c >apps/bindings/c/include/spidercube_tracker.h

docs:
	tools/setup test
	tools/docs

demo: build
	mkdir -p $(DEMO)
	$(SPIDERCUBE) simulate --detector cplear --events 50000 --force -o $(DEMO)/raw.h5
	timeout 600 $(MPIRUN) -n 32 $(SPIDERCUBE) reconstruct $(DEMO)/raw.h5 --force -o $(DEMO)/reco.h5
	$(SPIDERCUBE) report $(DEMO)/reco.h5 --truth $(DEMO)/raw.h5 --force -o $(DEMO)/report.html

test:
	tools/setup test
	cargo build --locked --workspace --lib --bins --tests
	$(MAKE) --jobs=2 --output-sync --keep-going test-rust test-bindings

# Both mostly wait, so `make test` runs them side by side.
test-rust:
	cargo test --locked --workspace

test-bindings:
	$(VENV)/pytest tests/bindings

# Slow: builds and installs in each documented way, and runs the results with the checkout gone.
test-installed:
	tools/setup test
	tests/installed

bench: build
	tools/bench $(SPIDERCUBE)

bench-bindings: libraries wheel
	cargo build --release --locked -p spidercube-bench --example stream
	$(VENV)/python apps/bench/foreign/compare.py $(TARGET)

lint:
	tools/setup lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck $$(grep -rlE '^#!.*bash' .ci job-scripts tests tools)
	tools/lint-bindings
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	cd apps/bindings/python && $(VENV)/mypy --cache-dir $(abspath $(TARGET))/mypy

test-mpich:
	tools/setup mpich
	tools/test-mpich

# Slow: builds with three other MPIs and HDF5s from conda-forge, and with flang.
test-sites:
	tools/setup test
	tools/test-sites

# `--test commands` makes Cargo build the spidercube command, which the jobs run.
kills:
	tools/setup test
	SPIDERCUBE_KILLS=100 cargo test --locked --workspace --test commands --test jobs a_killed_job -- --nocapture

seeds:
	cargo run --release --locked -p spidercube-sim -- --seeds 100000

planted-bugs:
	tools/plant-bugs

disk-seeds:
	tools/setup build
	SPIDERCUBE_SEEDS=10000 cargo test --locked -p spidercube-durable -p spidercube-saved --lib every_seed -- --nocapture 2> >(grep -v '^warning: /simulated' >&2)

planted-disk-bugs:
	tools/setup build
	tools/plant-bugs disk
