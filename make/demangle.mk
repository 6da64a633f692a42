# The demanglers of C++ and Rust are those of binutils. Its library comes only as an archive.
BUILD_PACKAGES += libiberty-dev
ANALYSIS_LIBS += -liberty
COMMAND_LIBS += -liberty
PACKAGES_test += $(if $(shell command -v rustc),,rustc)
