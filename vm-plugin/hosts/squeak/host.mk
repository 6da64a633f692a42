# The interpreter looks for so.NAME, and Cog for NAME.so.
SQUEAK_PLUGIN := $(BUILD)/lib/vmscope/squeak/VMScopePlugin.so

all: $(SQUEAK_PLUGIN) $(dir $(SQUEAK_PLUGIN))so.VMScopePlugin

$(SQUEAK_PLUGIN): $(call objects,vm-plugin/hosts/squeak/entry/plugin.c) $(RECORDER)
	$(LINK_LIBRARY) $(filter %.o,$^) -L$(BUILD)/lib -lvmscope $(WITH_LIBC) \
	  -Wl,-rpath,'$$ORIGIN/../..' -o $@

$(dir $(SQUEAK_PLUGIN))so.VMScopePlugin: $(SQUEAK_PLUGIN)
	@ln -sf $(<F) $@
