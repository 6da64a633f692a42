# The benchmark of the views, which `make bench` runs.
$(BUILD)/bench/large_profile: $(call objects,tests/bench/large_profile.c tests/unit/story.c \
    $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(ANALYSIS_LIBS) -o $@
