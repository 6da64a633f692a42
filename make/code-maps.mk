# The command reads the code maps of a process that has no recorder, so it needs the dialects too.
DIALECT_SOURCES := $(filter-out %/host.c,$(foreach dialect,$(wildcard vm-plugin/hosts/*/dialect.c), \
  $(wildcard $(dir $(dialect))*.c)))

$(COMMAND): $(call objects,$(DIALECT_SOURCES))
$(BUILD)/jitdump_fuzz $(BUILD)/perf_map_fuzz $(BUILD)/tests/code_maps_test \
  $(BUILD)/tests/dialects_test: $(call objects,$(DIALECT_SOURCES))
