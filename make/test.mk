# Each tests/unit/NAME_test.c is a cmocka program, linked with what it uses of the whole project and
# of the other files in tests/unit. tests/hosts runs the built products on real processes.
PYTHON ?= /usr/bin/python3
TEST_JOBS ?= 2
PYTEST = $(PYTHON) -B -m pytest -q -p no:cacheprovider
UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNITS ?= $(patsubst tests/unit/%_test.c,%,$(UNIT_SOURCES))

.PHONY: test unit-programs host-programs test-unit test-hosts test-tools test-thread-shares \
  bench demo

$(BUILD)/objects/everything.a: $(call objects,$(UNIT_SUPPORT) $(COMMON_SOURCES) \
    $(RECORDER_SOURCES) $(ANALYSIS_SOURCES))
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/tests/%_test: $(BUILD)/objects/tests/unit/%_test.o $(BUILD)/objects/everything.a
	$(LINK_PROGRAM) $(filter %.o,$^) $(filter %.a,$^) -lcmocka $(ANALYSIS_LIBS) -o $@

# These tests decide which allocation or write fails, or is slow.
wrap = $(patsubst %,-Xlinker --wrap=%,$(1))
$(BUILD)/tests/output_test: private override LDFLAGS += $(call wrap,madvise)
$(BUILD)/tests/recorder_test: private override LDFLAGS += $(call wrap,malloc calloc realloc)
$(BUILD)/tests/view_damage_test: private override LDFLAGS += $(call wrap,calloc realloc)
$(BUILD)/tests/profile_faults_test: private override LDFLAGS += \
  $(call wrap,malloc calloc realloc strdup strndup pwrite renameat renameat2)

# Nothing refers to a decoder or a hint, so it would stay behind in the archive.
$(BUILD)/tests/hints_test: $(call objects,$(wildcard vm-plugin/hosts/*/analysis/hint*.c))
$(BUILD)/tests/hotspot_evidence_test: $(call objects,vm-plugin/hosts/hotspot/analysis/spans.c)
$(BUILD)/tests/luajit_evidence_test: $(call objects,vm-plugin/hosts/luajit/analysis/spans.c)

# This one is also built under TSan, where the rest of the project would only take time.
$(BUILD)/tests/ring_test: $(call objects,tests/unit/ring_test.c $(wildcard protocol/stream/ring*.c) \
    $(wildcard vm-plugin/output/sink*.c) $(call sources,protocol/base))
	$(LINK_PROGRAM) $^ -lcmocka $(RECORDER_LIBS) -o $@

unit-programs: $(UNITS:%=$(BUILD)/tests/%_test)

test-unit: $(UNITS:%=run-unit-%)

run-unit-%: $(BUILD)/tests/%_test | goal-packages
	@timeout 300 $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$*: $$(grep -a PASSED $<.log | tail -n 1)"

# Real programs that embed LuaJIT, which the tests profile unedited.
$(BUILD)/real-hosts/unpacked: tests/unpack_hosts.sh | goal-packages
	@sh $< $(@D)
	@touch $@

# All that the tests run. A host.mk or viewer.mk adds to this.
host-programs: all $(BUILD)/real-hosts/unpacked

HOST_PYTEST = VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) $(PYTEST)
BY_FILE = -n $(TEST_JOBS) --dist loadfile

# These, and the shares of `--trigger thread`, have goals of their own, to keep `test` short.
TOOL_TESTS := $(patsubst %,tests/hosts/test_%.py,web_page smalltalk_window sanitizers \
  perf_agreement gvisor publish export export_paths parca pypy_server luajit_real_hosts browser \
  java_hazards debug_info pid_namespaces retries)

# WITHOUT may name one more mark whose tests are left out.
test-hosts: host-programs
	$(HOST_PYTEST) $(or $(TESTS),$(BY_FILE) -m 'not thread_shares $(WITHOUT:%=and not %)' \
	  $(TOOL_TESTS:%=--ignore=%) tests/hosts)

test-tools: host-programs
	$(HOST_PYTEST) $(BY_FILE) $(WITHOUT:%=-m 'not %') $(TOOL_TESTS)

test-thread-shares: host-programs
	$(HOST_PYTEST) -n $(TEST_JOBS) -m thread_shares tests/hosts/test_shares.py \
	  tests/hosts/test_weights.py

# One after the other, since the second measures time.
test: test-unit all
	@$(MAKE) --no-print-directory test-hosts

# `make bench` takes about 50 minutes; BENCH="luajit latency" chooses sections of it.
$(BUILD)/bench/large_profile: $(call objects,tests/bench/large_profile.c tests/unit/story.c \
    $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	$(LINK_PROGRAM) $^ $(ANALYSIS_LIBS) -o $@

$(BUILD)/bench/switchboard.so: $(call objects,tests/bench/switchboard.c) $(RECORDER)
	$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope -o $@

bench: all $(BUILD)/bench/large_profile $(BUILD)/bench/switchboard.so
	@VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) PYTHONPATH=tests/hosts \
	  $(PYTHON) -B tests/bench/bench.py $(BENCH)

# Profiles two pure-Lua libraries from Debian, and ends with their hottest machine code.
DEMO_PROFILE := $(BUILD)/demo.vmscope

demo: export LUA_PATH = /usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua;;
demo: all
	$(COMMAND) run -o $(DEMO_PROFILE) -- $(LUAJIT) tests/programs/demo.lua
	$(COMMAND) report $(DEMO_PROFILE)
	$(COMMAND) annotate $(DEMO_PROFILE)

# Loads exports in the real speedscope. Only this goal needs npm and its registry.
SPEEDSCOPE_VERSION := 1.25.0
SPEEDSCOPE := $(BUILD)/speedscope-$(SPEEDSCOPE_VERSION)
PACKAGES_test-speedscope = $(VM_PACKAGES) python3-pytest chromium chromium-driver python3-selenium \
  $(call unless_found,npm,npm)
.PHONY: test-speedscope

$(SPEEDSCOPE)/installed: | goal-packages
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund speedscope@$(SPEEDSCOPE_VERSION)
	@touch $@

test-speedscope: all $(SPEEDSCOPE)/installed
	VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) SPEEDSCOPE=$(abspath $(SPEEDSCOPE)) \
	  $(PYTEST) tests/speedscope
