# This test makes allocations fail.
$(BUILD)/tests/view_damage_test: private LDFLAGS += -Wl,--wrap=calloc,--wrap=realloc
