# Each tests/unit/NAME_test.c is a cmocka program, linked with what it uses of the whole project and
# of the other files in tests/unit. tests/hosts runs the built products on real processes.
PYTHON ?= /usr/bin/python3
TEST_JOBS ?= 2
PYTEST = $(PYTHON) -B -m pytest -q -p no:cacheprovider
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNITS ?= $(patsubst tests/unit/%_test.c,%,$(UNIT_SOURCES))

.PHONY: test test-unit test-hosts

$(BUILD)/objects/everything.a: $(call objects,$(UNIT_SUPPORT) $(COMMON_SOURCES) \
    $(RECORDER_SOURCES) $(ANALYSIS_SOURCES) $(filter-out %/main.c,$(COMMAND_SOURCES)))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tests/%_test: $(BUILD)/objects/tests/unit/%_test.o $(BUILD)/objects/everything.a
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ -lcmocka $(RECORDER_LIBS) $(COMMAND_LIBS) -o $@

test-unit: $(UNITS:%=$(BUILD)/tests/%_test)
	@set -e; for test in $^; do timeout 300 $$test; done

test-hosts: all
	VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) $(PYTEST) \
	  $(or $(TESTS),-n $(TEST_JOBS) --dist loadfile tests/hosts)

test: test-unit test-hosts

# This test decides which allocation fails.
$(BUILD)/tests/recorder_test: override LDFLAGS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc
