# The interpreter looks for so.NAME, and Cog for NAME.so.
SQUEAK_PLUGIN := $(BUILD)/lib/vmscope/squeak/VMScopePlugin.so
SQUEAK_EXPORTS := $(BUILD)/objects/vm-plugin/hosts/squeak/entry/exports

all: $(SQUEAK_PLUGIN) $(dir $(SQUEAK_PLUGIN))so.VMScopePlugin

# The table's save_samples becomes primitiveSaveSamples.
$(SQUEAK_EXPORTS).c: protocol/primitives/table.c vm-plugin/hosts/squeak/host.mk
	@mkdir -p $(@D)
	@echo '#include "vm-plugin/hosts/squeak/entry/plugin.h"' > $@
	@sed -nE '/^  \{"[a-z_]+", [A-Z]+\(/ { s/^  \{"([a-z_]+)".*/\1/; h; s/(^|_)(.)/\u\2/g; G; s/(.*)\n(.*)/PRIMITIVE(primitive\1, "\2")/p }' $< >> $@

$(SQUEAK_EXPORTS).o: $(SQUEAK_EXPORTS).c
	@$(COMPILE) -MMD -MP -c $< -o $@

$(SQUEAK_PLUGIN): $(call objects,vm-plugin/hosts/squeak/entry/plugin.c) $(SQUEAK_EXPORTS).o $(RECORDER)
	@mkdir -p $(@D)
	@echo "LINK $@"
	@$(LINK_LIBRARY) $(filter %.o,$^) -L$(BUILD)/lib -lvmscope -Wl,-rpath,'$$ORIGIN/../..' -o $@

$(dir $(SQUEAK_PLUGIN))so.VMScopePlugin: $(SQUEAK_PLUGIN)
	@ln -sf $(<F) $@
