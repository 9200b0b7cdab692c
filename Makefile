# The end-to-end tests mostly wait for the control plane, so more of them run at once than there are cores.
TEST_THREADS ?= 4

.DEFAULT_GOAL := help
.PHONY: help demo build run test test-slow bench lint fmt manifests clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Show install, repair, reconfigure, upgrade and uninstall on a local control plane
	cargo run --locked -- demo

build: ## Build target/release/parrel
	cargo build --locked --release

run: ## Run the operator against the current kubeconfig; ARGS adds flags
	cargo run --locked -- run $(ARGS)

test: ## Run the tests, with a sample of the exhaustive ones
	cargo test --locked --workspace --no-fail-fast -- --test-threads $(TEST_THREADS)

test-slow: ## Run the exhaustive tests in full: every crash point
	PARREL_TEST_EXHAUSTIVE=1 cargo test --locked --workspace --test e2e -- --test-threads $(TEST_THREADS) crashes:: hazard_53

bench: ## Measure memory and repair time with a release build
	cargo bench --locked --package parrel --bench footprint

lint: ## Check formatting, clippy and shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run

fmt: ## Format the code
	cargo fmt

manifests: ## Write config/crd from the kinds' types
	PARREL_UPDATE=1 cargo test --locked --workspace --test e2e the_crds_in_config_are_current

clean: ## Remove what was built
	cargo clean
