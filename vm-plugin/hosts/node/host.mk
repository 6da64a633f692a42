# Debian has one release of Node. The tests also run these, which come from conda-forge.
MICROMAMBA ?= $(shell command -v micromamba)
NODE_RELEASES ?= $(if $(MICROMAMBA),16 18 20 22 24 26)
export NODE_RELEASES

PACKAGES_test += $(call unless_found,node,nodejs)
PACKAGES_bench += $(call unless_found,node,nodejs)

.PHONY: node-releases
test-hosts: node-releases

node-releases: $(NODE_RELEASES:%=$(BUILD)/node-releases/%/bin/node)
	@$(if $(NODE_RELEASES),:,echo "Only the installed Node is tested: other releases need micromamba.")

$(BUILD)/node-releases/%/bin/node:
	@echo "Downloading Node $* for the tests, into $(BUILD)/node-releases. Nothing is installed."
	@mkdir -p $(BUILD)/node-releases
	@flock $(BUILD)/node-releases $(MICROMAMBA) create --quiet --yes --override-channels \
	  --channel conda-forge --prefix $(abspath $(BUILD))/node-releases/$* nodejs=$*
