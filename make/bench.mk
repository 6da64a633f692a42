# `make bench` takes about 40 minutes; BENCH="luajit latency" chooses sections of it.
$(BUILD)/bench/large_profile: $(call objects,tests/bench/large_profile.c tests/unit/story.c \
    $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(ANALYSIS_LIBS) -o $@

$(BUILD)/bench/switchboard.so: $(call objects,tests/bench/switchboard.c) $(RECORDER)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope -o $@

.PHONY: bench
bench: all $(BUILD)/bench/large_profile $(BUILD)/bench/switchboard.so
	@VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) PYTHONPATH=tests/hosts \
	  $(PYTHON) -B tests/bench/bench.py $(BENCH)
