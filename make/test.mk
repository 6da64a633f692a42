# Each tests/unit/NAME_test.c is a cmocka program, linked with what it uses of the whole project and
# of the other files in tests/unit. tests/hosts runs the built products on real processes.
PYTHON ?= /usr/bin/python3
TEST_JOBS ?= 2
PYTEST = $(PYTHON) -B -m pytest -q -p no:cacheprovider
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNITS ?= $(patsubst tests/unit/%_test.c,%,$(UNIT_SOURCES))

.PHONY: test unit-programs test-unit test-hosts

$(BUILD)/objects/everything.a: $(call objects,$(UNIT_SUPPORT) $(COMMON_SOURCES) \
    $(RECORDER_SOURCES) $(ANALYSIS_SOURCES) $(filter-out %/main.c,$(COMMAND_SOURCES)))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tests/%_test: $(BUILD)/objects/tests/unit/%_test.o $(BUILD)/objects/everything.a
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ -lcmocka $(RECORDER_LIBS) $(COMMAND_LIBS) -o $@

# This one is also built under TSan, where the rest of the project would only take time.
$(BUILD)/tests/ring_test: $(call objects,tests/unit/ring_test.c $(wildcard protocol/stream/ring*.c) \
    $(wildcard vm-plugin/output/sink*.c) $(call sources,protocol/base))
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ -lcmocka -o $@

unit-programs: $(UNITS:%=$(BUILD)/tests/%_test)

test-unit: $(UNITS:%=run-unit-%)

run-unit-%: $(BUILD)/tests/%_test
	@timeout 300 $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$*: $$(grep -a PASSED $<.log | tail -n 1)"

test-hosts: all
	VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) $(PYTEST) \
	  $(or $(TESTS),-n $(TEST_JOBS) --dist loadfile tests/hosts)

# One after the other, since the second measures time.
test: test-unit all
	@$(MAKE) --no-print-directory test-hosts

# This test decides which allocation fails.
$(BUILD)/tests/recorder_test: override LDFLAGS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc
