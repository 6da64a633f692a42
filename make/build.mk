# The three products: the recorder, which links only libc; the analysis library; the command.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
  $(if $(WERROR),-Werror)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden $(CPPFLAGS) $(LIBRARY_FLAGS) \
  $(CFLAGS) $(SANITIZE)
LINK = @mkdir -p $(@D) && echo "LINK $@" && $(CC) $(CFLAGS) $(LDFLAGS)
LINK_PROGRAM = $(LINK) $(SANITIZE)
# Binding at load time keeps the loader out of the signal handler. Never unloading keeps the handler
# and the sampler thread from losing their code. With fewer segments, every process starts sooner.
LINK_LIBRARY = $(LINK) -shared -Wl,-z,now,-z,relro,-z,nodelete,-z,defs \
  -Wl,-z,noseparate-code,-Bsymbolic,--exclude-libs,ALL
# For a library that calls nothing of libc by name. Its start-up code still does.
WITH_LIBC := -Wl,--push-state,--no-as-needed,-lc,--pop-state

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

# A folder named entry/ is a small library of its own, which a VM or `vmscope run` loads. One named
# outside/ also goes into the command, which reads the code maps of processes that have no recorder.
# One named analysis/ goes only where the analysis does.
ENTRY_FOLDERS := $(wildcard vm-plugin/*/entry vm-plugin/hosts/*/entry)
OUTSIDE_SOURCES := $(wildcard vm-plugin/hosts/*/outside/*.c)
COMMON_SOURCES := $(call sources,protocol)
ANALYSIS_SOURCES := $(call sources,analysis recording $(wildcard vm-plugin/hosts/*/analysis))
RECORDER_SOURCES := $(filter-out $(ENTRY_FOLDERS:=/%) $(ANALYSIS_SOURCES),$(call sources,vm-plugin))
COMMAND_SOURCES := $(call sources,viewer/cli)

# The libraries are looked for once. To look again, run `make clean`.
LIBRARIES := $(BUILD)/libraries
LIBRARY_FLAGS = $(file <$(LIBRARIES)/compile)
RECORDER_LIBS = $(file <$(LIBRARIES)/recorder)
ANALYSIS_LIBS = $(file <$(LIBRARIES)/analysis)

$(LIBRARIES)/compile: make/libraries.sh | goal-packages
	@CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' LDFLAGS='$(LDFLAGS)' D3_HIERARCHY='$(D3_HIERARCHY)' sh $< $(@D)

RECORDER := $(BUILD)/lib/libvmscope.so
ANALYSIS := $(BUILD)/lib/vmscope/analysis.so
COMMAND := $(BUILD)/bin/vmscope
ENTRIES := $(patsubst %,$(BUILD)/lib/vmscope/hosts/%.so, \
  $(notdir $(patsubst %/entry/entry.c,%,$(wildcard $(ENTRY_FOLDERS:=/entry.c)))))

all: $(RECORDER) $(ENTRIES) $(ANALYSIS) $(COMMAND) | goal-packages

# A C file may embed the files of these kinds that lie beside it.
EMBEDDED_KINDS := sql lua py lisp

.SECONDEXPANSION:
$(BUILD)/objects/%.o: %.c $$(wildcard $$(addprefix $$(dir $$*)*.,$(EMBEDDED_KINDS))) \
    | $(LIBRARIES)/compile
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

$(RECORDER).0: $(call objects,$(RECORDER_SOURCES) $(COMMON_SOURCES))
	$(LINK_LIBRARY) -Wl,-soname,$(@F),--version-script,protocol/vmscope.map,--wrap=stdin \
	  $^ $(RECORDER_LIBS) -o $@

$(RECORDER): $(RECORDER).0
	@ln -sf $(<F) $@

# The second search path serves when it is loaded through a link in a guest language's folder.
$(BUILD)/lib/vmscope/hosts/%.so: $$(call objects,$$(wildcard vm-plugin/hosts/$$*/entry/*.c \
    vm-plugin/$$*/entry/*.c)) $(RECORDER)
	$(LINK_LIBRARY) $(filter %.o,$^) -L$(BUILD)/lib -lvmscope \
	  -Wl,-rpath,'$$ORIGIN/../..:$$ORIGIN/../../..' -o $@

# It is loaded into programs that may have an SQLite or zlib of their own on their search path. Only
# an RPATH comes before that.
OUR_LIBRARIES = $(dir $(realpath $(shell $(CC) -print-file-name=libsqlite3.so)))

$(ANALYSIS): $(call objects,$(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	$(LINK_LIBRARY) $^ $(ANALYSIS_LIBS) -Wl,--gc-sections,--disable-new-dtags,-rpath,$(OUR_LIBRARIES) -o $@

$(COMMAND): $(call objects,$(COMMAND_SOURCES) $(OUTSIDE_SOURCES) $(ANALYSIS_SOURCES) $(COMMON_SOURCES))
	$(LINK_PROGRAM) $^ $(ANALYSIS_LIBS) -o $@

# $(call copy,FILES,FROM,TO) builds files by copying them, from that folder to one of $(BUILD).
copy = $(eval all: $(1:$(2)/%=$(BUILD)/$(3)/%)) \
  $(eval $(1:$(2)/%=$(BUILD)/$(3)/%): $(BUILD)/$(3)/%: $(2)/% ; @install -D -m 644 $$< $$@)
$(call copy,protocol/vmscope.h,protocol,include)

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
