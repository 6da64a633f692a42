# The command reads the code maps of a process that has no recorder, so it needs the dialects too.
DIALECT_SOURCES := $(wildcard vm-plugin/hosts/*/outside/*.c)

$(COMMAND): $(call objects,$(DIALECT_SOURCES))
$(BUILD)/code_maps_fuzz: $(call objects,$(DIALECT_SOURCES))

NODE_PACKAGE := $(if $(shell command -v node),,nodejs)
PACKAGES_test += $(NODE_PACKAGE) erlang-base php-cli
PACKAGES_bench += $(NODE_PACKAGE)
