# The Debian packages that each goal needs. A host's or viewer's own makefile adds to these lists.
BUILD_PACKAGES := gcc libc6-dev libffi-dev libsqlite3-dev libdw-dev libelf-dev libzydis-dev \
  libjansson-dev zlib1g-dev libzstd-dev liblzma-dev libdebuginfod-dev libiberty-dev
# Debian's luajit would displace luajit2, so any LuaJIT that is already there will do.
unless_found = $(if $(shell command -v $(1)),,$(2))
VM_PACKAGES := $(if $(filter luajit,$(LUAJIT)),$(call unless_found,luajit,luajit))
TEST_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist binutils g++ clang lld libc6-dbg \
  libseccomp-dev linux-perf procps sqlite3 tmux lua5.1 lua-check libluajit-5.1-dev musl-tools \
  libc6-i386 strace libclang-rt-dev socat erlang-base php-cli golang-go valgrind bubblewrap runsc \
  libdevel-nytprof-perl llvm-runtime llvm dwz libpcre2-dev guile-3.0 lua5.4 \
  $(call unless_found,rustc,rustc)

PACKAGES_demo := $(VM_PACKAGES) lua-dkjson lua-check
PACKAGES_test := $(VM_PACKAGES) $(TEST_PACKAGES) $(PACKAGES_demo)
PACKAGES_test-hosts = $(PACKAGES_test)
PACKAGES_test-tools = $(PACKAGES_test)
PACKAGES_test-thread-shares = $(PACKAGES_test)
PACKAGES_host-programs = $(PACKAGES_test)
PACKAGES_test-unit := libcmocka-dev binutils libc6-dbg
PACKAGES_bench := $(VM_PACKAGES) python3-pytest linux-perf time
PACKAGES_lint := clang-format clang-tidy lua-check shellcheck flake8 libcmocka-dev libseccomp-dev \
  libluajit-5.1-dev
PACKAGES_fuzz := $(VM_PACKAGES) clang libclang-rt-dev
PACKAGES_fuzz-quick = $(PACKAGES_fuzz)
PACKAGES_fuzz-programs = $(PACKAGES_fuzz)

# These two only install.
PACKAGES_unit-packages = $(PACKAGES_test-unit)
PACKAGES_packages = $(PACKAGES_test) $(PACKAGES_test-install) $(PACKAGES_lint) $(PACKAGES_fuzz)
.PHONY: packages unit-packages goal-packages
packages unit-packages: goal-packages ; @:

# The first step of every goal: a rule that uses a package waits for it with `| goal-packages`.
# A goal with no list of its own, such as plain `make`, only names what is missing.
GOAL_PACKAGES = $(strip $(foreach goal,$(MAKECMDGOALS),$(PACKAGES_$(goal))))
goal-packages:
	@sh make/packages.sh $(if $(GOAL_PACKAGES),install,name) $(sort $(BUILD_PACKAGES) $(GOAL_PACKAGES))
