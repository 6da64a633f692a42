# zlib computes the checksum that ties a separate debug file to a library without a build id.
ANALYSIS_LIBS += -lz
COMMAND_LIBS += -lz
