# The fuzzers of Parrel's own parsers. docs/internals/reliability.md describes them.

FUZZ_SECONDS ?= 900
FUZZERS := $(addprefix fuzz-,$(basename $(notdir $(wildcard fuzz/fuzz_targets/*.rs))))
# The sanitizers need a nightly compiler, and the parsers have no unsafe code.
FUZZ_BUILD := --sanitizer none --debug-assertions --codegen-units 16

.PHONY: fuzz build-fuzzers $(FUZZERS)

fuzz: $(FUZZERS) ## Fuzz each parser for FUZZ_SECONDS; fuzz-yaml and the like run one

build-fuzzers:
	cargo fuzz --version >/dev/null 2>&1 || cargo install cargo-fuzz --locked --debug
	cargo fuzz build $(FUZZ_BUILD)

$(FUZZERS): fuzz-%: build-fuzzers
	mkdir -p fuzz/corpus/$*
	cargo fuzz run $(FUZZ_BUILD) $* fuzz/corpus/$* fuzz/seeds/$* -- -dict=fuzz/dictionaries/$*.dict \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -timeout=20 -rss_limit_mb=2048 -print_final_stats=1
