# `make test-current` runs the tests on what is newer than Debian 12: in a Debian 13 system, and on
# conda-forge's builds of the VMs. What it downloads is kept in CACHE.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vmscope
MICROMAMBA ?= micromamba

.PHONY: test-current debian-13 test-debian-13 releases test-releases

PACKAGES_debian-13 := debootstrap
PACKAGES_test-debian-13 := $(PACKAGES_debian-13)
PACKAGES_test-releases = $(PACKAGES_test)
PACKAGES_test-current = $(PACKAGES_test) $(PACKAGES_debian-13)

# One after the other, since both measure time.
test-current: host-programs releases debian-13
	@status=0; for goal in test-releases test-debian-13; do \
	  $(MAKE) --no-print-directory $$goal || status=1; done; exit $$status

# That system builds into a folder of its own, so the checkout gets no file that belongs to root.
IN_DEBIAN_13 = sh make/debian_root.sh trixie $(CACHE)/debian-13
MAKE_IN_DEBIAN_13 = $(IN_DEBIAN_13) make -j$$(nproc) BUILD=/build$(CURDIR) WERROR=$(WERROR)

debian-13: | goal-packages
	@$(IN_DEBIAN_13) apt-get -qq update
	@$(IN_DEBIAN_13) sh make/packages.sh install make
	@$(MAKE_IN_DEBIAN_13) --silent unit-programs host-programs >/dev/null

RUN_ONCE ?= run_once

test-debian-13: debian-13
	@echo "== Debian 13"
	@$(MAKE_IN_DEBIAN_13) $(if $(TESTS),test-hosts TESTS='$(TESTS)',test WITHOUT=$(RUN_ONCE))
	@$(if $(TESTS),,$(MAKE_IN_DEBIAN_13) test-tools WITHOUT=$(RUN_ONCE))
	@$(MAKE_IN_DEBIAN_13) demo

# A host.mk adds conda-forge's packages to RELEASES, as NAME=VERSION or, for the newest, as NAME.
# TESTS_NAME are the tests that run with each of them first on the PATH.
release_prefix = $(CACHE)/conda/$(subst =,-,$(1))
release_tests = $(or $(TESTS),$(TESTS_$(firstword $(subst =, ,$(1)))),$(error no tests for $(1)))

define fetch_release
@$(MICROMAMBA) $(if $(wildcard $(call release_prefix,$(1))/conda-meta/history),update,create) \
  --quiet --yes --override-channels --channel conda-forge --prefix $(call release_prefix,$(1)) $(1)

endef

releases:
	@command -v $(MICROMAMBA) >/dev/null || { echo "This needs micromamba, on the PATH."; exit 1; }
	@echo "Getting conda-forge's VMs for the tests, into $(CACHE)/conda"
	$(foreach release,$(RELEASES),$(call fetch_release,$(release)))

# Most releases have too few files of tests to keep several jobs busy, so each job takes a release,
# the longest first. The name of a goal has @ for =.
LONGEST_RELEASES := openjdk sbcl julia luajit%
RELEASE_GOALS = $(subst =,@,$(addprefix test-release-,$(filter $(LONGEST_RELEASES),$(RELEASES)) \
  $(filter-out $(LONGEST_RELEASES),$(RELEASES))))

test-release-%: release = $(subst @,=,$*)
test-release-%:
	@echo "== conda-forge's $(release)"; \
	  PATH="$(call release_prefix,$(release))/bin:$$PATH" VMSCOPE_BUILD=$(abspath $(BUILD)) \
	  TEST_TURNS=$(abspath $(BUILD))/test-turns $(PYTEST) $(call release_tests,$(release)) \
	  -n $(if $(word 2,$(RELEASES)),0,$(TEST_JOBS))

test-releases: host-programs releases
	@$(MAKE) --no-print-directory --keep-going --output-sync -j$(TEST_JOBS) $(RELEASE_GOALS)
	$(if $(filter file,$(origin RELEASES)),@RELEASE_PREFIXES='$(foreach release,$(RELEASES), \
	  $(call release_prefix,$(release)))' $(PYTEST) tests/current)
