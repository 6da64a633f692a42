LUAJIT_ENTRY := $(BUILD)/lib/vmscope/hosts/luajit.so
LUAJIT_MODULE := $(BUILD)/lib/lua/5.1/vmscope/core.so

all: $(LUAJIT_ENTRY) $(LUAJIT_MODULE)

# The second search path serves when it is loaded through the link.
$(LUAJIT_ENTRY): $(call objects,vm-plugin/hosts/luajit/entry/entry.c) $(RECORDER)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $< -L$(BUILD)/lib -lvmscope -Wl,-rpath,'$$ORIGIN/../..:$$ORIGIN/../../..' -o $@

$(LUAJIT_MODULE): $(LUAJIT_ENTRY)
	@mkdir -p $(@D)
	@ln -sfr $< $@
