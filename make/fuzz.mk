# Each tests/fuzz/NAME_fuzz.c is a libFuzzer target, built with the project in a tree of its own.
# `make fuzz` gives each FUZZ_SECONDS and keeps what it learns; `make fuzz-quick` makes FUZZ_RUNS
# seeded runs from the seeds alone. FUZZERS=NAME picks some. Failing inputs land in $(BUILD)/fuzz.
# `make fuzz-programs` only builds them.
FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
FUZZERS ?= $(FUZZ_SOURCES:tests/fuzz/%_fuzz.c=%)
FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 120
FUZZ_SANITIZE := -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

.PHONY: fuzz fuzz-quick fuzz-programs fuzz-all fuzz-built

fuzz: FUZZ_FLAGS = -max_total_time=$(FUZZ_SECONDS)
fuzz-quick: FUZZ_FLAGS = -seed=1 -runs=$(FUZZ_RUNS)
fuzz fuzz-quick fuzz-programs: goal-packages
	@rm -rf $(BUILD)/fuzz/fuzz-quick
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' WERROR= \
	  SANITIZE='$(FUZZ_SANITIZE)' FUZZ_FLAGS='$(FUZZ_FLAGS)' CORPUS=$(BUILD)/fuzz/$@ \
	  $(if $(FUZZ_FLAGS),fuzz-all,fuzz-built)

# The rest runs in that tree.
fuzz-all: $(FUZZERS:%=fuzz-one-%)
fuzz-built: $(FUZZERS:%=$(BUILD)/%_fuzz) ; @:

$(BUILD)/objects/fuzzed.a: $(call objects,tests/fuzz/support.c tests/fuzz/example.c \
    vm-plugin/control/conversation.c $(COMMON_SOURCES) $(ANALYSIS_SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/code_maps_fuzz: $(call objects,$(OUTSIDE_SOURCES))
$(BUILD)/unwinding_fuzz: $(call objects,$(call sources,vm-plugin/machine) $(addprefix vm-plugin/stack/, \
  code_frames.c code_frames.signal.c unwind_table.signal.c walk_frame_pointers.signal.c))
$(BUILD)/%_fuzz: $(BUILD)/objects/tests/fuzz/%_fuzz.o $(BUILD)/objects/fuzzed.a
	$(LINK_PROGRAM) -fsanitize=fuzzer $^ $(ANALYSIS_LIBS) -o $@

fuzz-one-%: $(BUILD)/%_fuzz
	@mkdir -p $(CORPUS)/$*
	@FUZZ_SEEDS=$(CORPUS)/$* $< $(FUZZ_FLAGS) -len_control=0 -timeout=30 \
	  -artifact_prefix=$(BUILD)/$*- $(CORPUS)/$* >$(BUILD)/$*.log 2>&1 || \
	  { tail -n 70 $(BUILD)/$*.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $(BUILD)/$*.log)"
