# clang-tidy is slow, so it runs on every core, and only on what has changed since it last passed.
LINT_FOLDERS := protocol vm-plugin analysis recording viewer examples tests make packaging
files = $(sort $(shell find $(LINT_FOLDERS) -name '$(1)' 2>/dev/null))
LINT_HEADERS := $(call files,*.h)
LINT_SOURCES := $(call files,*.c)
LINTERS := lint-format lint-lua lint-shell lint-python

.PHONY: lint lint-tidy

lint: goal-packages
	@$(MAKE) --no-print-directory --keep-going --output-sync $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) \
	  $(LINTERS) lint-tidy

lint-format:
	@echo "clang-format"
	@clang-format --dry-run --Werror $(LINT_HEADERS) $(LINT_SOURCES) $(call files,*.cc)

lint-tidy: $(LINT_SOURCES:%.c=$(BUILD)/lint/%.passed)

$(BUILD)/lint/%.passed: %.c $(LINT_HEADERS) .clang-tidy tests/.clang-tidy | $(LIBRARIES)/compile
	@mkdir -p $(@D)
	@echo "clang-tidy $<"
	@clang-tidy --quiet $< -- $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(LIBRARY_FLAGS) -Iprotocol \
	  -isystem /usr/include/luajit-2.1 -fno-caret-diagnostics
	@touch $@

lint-lua:
	luacheck --quiet .

lint-shell:
	shellcheck .ci/run $(call files,*.sh) $(call files,*.bash)

lint-python:
	flake8 $(call files,*.py)
