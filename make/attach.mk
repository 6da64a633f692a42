# The recorder reads JSON-RPC with a Jansson of its own, whose symbols the program cannot see.
$(RECORDER).0: RECORDER_LIBS += -l:libjansson.a -Wl,--wrap=stdin
ANALYSIS_LIBS += -ljansson

PACKAGES_test += socat

$(BUILD)/objects/fuzzed.a: $(call objects,vm-plugin/control/conversation.c)
