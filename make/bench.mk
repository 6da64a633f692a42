# `make bench` takes about 25 minutes; BENCH="latency delivered" chooses sections of it.
$(BUILD)/bench/large_profile: $(call objects,tests/bench/large_profile.c tests/unit/story.c \
    $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(ANALYSIS_LIBS) -o $@

$(BUILD)/bench/floor.so: $(call objects,tests/bench/floor.c)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $^ -o $@

.PHONY: bench
bench: all $(BUILD)/bench/large_profile $(BUILD)/bench/floor.so
	@VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) PYTHONPATH=tests/hosts \
	  $(PYTHON) -B tests/bench/bench.py $(BENCH)
