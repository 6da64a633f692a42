# The three products: the recorder, which links only libc; the analysis library; the command.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
  $(if $(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) $(SANITIZE)
# Binding at load time keeps the loader out of the signal handler. Never unloading keeps the handler
# and the sampler thread from losing their code. With fewer segments, every process starts sooner.
LINK_LIBRARY = $(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,now,-z,relro,-z,nodelete,-z,defs \
  -Wl,-z,noseparate-code,-Bsymbolic,--exclude-libs,ALL

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

COMMON_SOURCES := $(call sources,protocol/base protocol/stream protocol/code_maps protocol/launch)
# A host's entry/ folder is a library of its own, which `vmscope run` preloads.
RECORDER_SOURCES := $(filter-out $(wildcard vm-plugin/hosts/*/entry/*.c vm-plugin/libc/entry/*.c), \
  $(call sources,vm-plugin protocol/primitives))
ANALYSIS_SOURCES := $(call sources,analysis recording/collector recording/remote recording/observer)
COMMAND_SOURCES := $(call sources,viewer/cli recording/supervisor)

RECORDER_LIBS := -l:libffi_pic.a
ANALYSIS_LIBS := -lsqlite3 -ldw -lelf -lZydis -lZycore -lm
COMMAND_LIBS := -ljansson $(ANALYSIS_LIBS)

RECORDER := $(BUILD)/lib/libvmscope.so
ANALYSIS := $(BUILD)/lib/vmscope/analysis.so
COMMAND := $(BUILD)/bin/vmscope
ENTRIES := $(patsubst vm-plugin/hosts/%/entry/entry.c,$(BUILD)/lib/vmscope/hosts/%.so, \
  $(wildcard vm-plugin/hosts/*/entry/entry.c)) $(BUILD)/lib/vmscope/hosts/libc.so

all: $(RECORDER) $(ENTRIES) $(ANALYSIS) $(COMMAND) $(BUILD)/include/vmscope.h

# A C file may embed the files of these kinds that lie beside it.
EMBEDDED_KINDS := sql lua py lisp

.SECONDEXPANSION:
$(BUILD)/objects/%.o: %.c $$(wildcard $$(addprefix $$(dir $$*)*.,$(EMBEDDED_KINDS)))
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

$(RECORDER).0: $(call objects,$(RECORDER_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) -Wl,-soname,$(@F),--version-script,protocol/vmscope.map $^ $(RECORDER_LIBS) -o $@

$(RECORDER): $(RECORDER).0
	@ln -sf $(<F) $@

# The second search path serves when it is loaded through a link in a guest language's folder.
$(BUILD)/lib/vmscope/hosts/%.so: $$(call objects,$$(wildcard vm-plugin/hosts/$$*/entry/*.c vm-plugin/$$*/entry/*.c)) $(RECORDER)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $(filter %.o,$^) -L$(BUILD)/lib -lvmscope \
	  -Wl,-rpath,'$$ORIGIN/../..:$$ORIGIN/../../..' -o $@

# It is loaded into programs that may have an SQLite or zlib of their own on their search path. Only
# an RPATH comes before that.
OUR_LIBRARIES = $(dir $(realpath $(shell $(CC) -print-file-name=libsqlite3.so)))

$(ANALYSIS): $(call objects,$(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $^ $(ANALYSIS_LIBS) -Wl,--disable-new-dtags,-rpath,$(OUR_LIBRARIES) -o $@

$(COMMAND): $(call objects,$(COMMAND_SOURCES) $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(COMMAND_LIBS) -o $@

$(BUILD)/include/vmscope.h: protocol/vmscope.h
	@install -D -m 644 $< $@

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
