MPIRUN ?= mpirun
TARGET := $(or $(CARGO_TARGET_DIR),target)
SPIDERCUBE := $(TARGET)/release/spidercube
DEMO := $(TARGET)/demo

# Lets Open MPI start 32 ranks on fewer cores, and as root.
export OMPI_ALLOW_RUN_AS_ROOT := 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM := 1
export OMPI_MCA_rmaps_base_oversubscribe := 1
export PRTE_MCA_rmaps_default_mapping_policy := :oversubscribe

.PHONY: build demo test lint seeds planted-bugs

build:
	tools/setup build
	cargo build --release --locked -p spidercube-cli

demo: build
	mkdir -p $(DEMO)
	$(SPIDERCUBE) simulate --detector cplear --events 50000 --force -o $(DEMO)/raw.h5
	timeout 600 $(MPIRUN) -n 32 $(SPIDERCUBE) reconstruct $(DEMO)/raw.h5 --force -o $(DEMO)/reco.h5

test:
	tools/setup test
	cargo test --locked --workspace

lint:
	tools/setup lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck $$(grep -rlE '^#!.*bash' .ci tools)

seeds:
	cargo run --release --locked -p spidercube-sim -- --seeds 100000

planted-bugs:
	tools/plant-bugs
