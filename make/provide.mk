# `make` only names the missing packages; the other goals install them. That happens while the
# Makefile is read, so even under -j nothing is built before.
GOAL_PACKAGES := $(strip $(foreach goal,$(MAKECMDGOALS),$(PACKAGES_$(goal))))
DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))
PACKAGE_ACTION := $(if $(GOAL_PACKAGES),$(if $(DRY_RUN),name,install),name)

ifneq ($(MAKECMDGOALS),clean)
  $(shell sh make/packages.sh $(PACKAGE_ACTION) $(sort $(BUILD_PACKAGES) $(GOAL_PACKAGES)) >&2)
  ifneq ($(.SHELLSTATUS),0)
    $(error the missing packages could not be installed)
  endif
endif
