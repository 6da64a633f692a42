PACKAGES_test += $(call unless_found,node,nodejs)
PACKAGES_bench += $(call unless_found,node,nodejs)

# Debian has one release of Node. `make test-node-releases` runs these too, from conda-forge.
MICROMAMBA ?= micromamba
NODE_RELEASES ?= 16 18 20 22 24 26
PACKAGES_test-node-releases = $(PACKAGES_test)

.PHONY: node-releases test-node-releases
node-releases: $(NODE_RELEASES:%=$(BUILD)/node-releases/%/bin/node)

test-node-releases: all node-releases
	VMSCOPE_BUILD=$(abspath $(BUILD)) OTHER_NODES='$(NODE_RELEASES)' $(PYTEST) -n $(TEST_JOBS) \
	  tests/hosts/test_switches.py tests/hosts/test_node.py

$(BUILD)/node-releases/%/bin/node:
	@echo "Downloading Node $* for the tests, into $(BUILD)/node-releases. Nothing is installed."
	@mkdir -p $(BUILD)/node-releases
	@flock $(BUILD)/node-releases $(MICROMAMBA) create --quiet --yes --override-channels \
	  --channel conda-forge --prefix $(abspath $(BUILD))/node-releases/$* nodejs=$*
