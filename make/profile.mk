COMMA := ,

# zlib computes the checksum that ties a separate debug file to a library without a build id.
ANALYSIS_LIBS += -lz
COMMAND_LIBS += -lz

# This test decides which allocation or write fails.
$(BUILD)/tests/profile_faults_test: override LDFLAGS += \
  $(addprefix -Wl$(COMMA)--wrap=,malloc calloc realloc strdup strndup pwrite renameat renameat2)
