# `make install` copies the build, which is laid out as it is installed, and lists what it copied for
# `make uninstall`. A viewer whose language looks elsewhere adds LINK=TARGET to INSTALL_LINKS, both
# relative to PREFIX.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^\#define VMSCOPE_VERSION "\(.*\)"/\1/p' protocol/vmscope.h)
export PREFIX DESTDIR

.PHONY: install uninstall install-rock deb test-install

all: $(BUILD)/share/man/man1/vmscope.1 $(BUILD)/share/bash-completion/completions/vmscope \
  $(BUILD)/share/zsh/site-functions/_vmscope

$(BUILD)/share/man/man1/vmscope.1: packaging/vmscope.1.in packaging/manual.sh $(COMMAND)
	@mkdir -p $(@D)
	@sh packaging/manual.sh $(COMMAND) $< > $@

$(BUILD)/share/bash-completion/completions/vmscope: packaging/completion.bash
	@install -D -m 644 $< $@

$(BUILD)/share/zsh/site-functions/_vmscope: packaging/completion.zsh
	@install -D -m 644 $< $@

install: all
	@sh packaging/install.sh install $(BUILD) $(VERSION) $(INSTALL_LINKS)

uninstall:
	@sh packaging/install.sh uninstall

# LuaRocks gives a rock a folder of its own, PREFIX, and collects what is put in LUADIR and BINDIR.
# It would run the script with Lua if Lua could parse it.
install-rock: all
	@PREFIX="$$PREFIX/home" sh packaging/install.sh install $(BUILD) $(VERSION) >/dev/null
	@mkdir -p "$$LUADIR" "$$BINDIR"
	@printf 'return assert(loadfile [==[%s]==])(...)\n' "$$PREFIX/home/share/lua/5.1/vmscope.lua" \
	  > "$$LUADIR/vmscope.lua"
	@printf '#!/bin/sh\nexec "%s" $${1+"$$@"}\n' "$$PREFIX/home/bin/vmscope" > "$$BINDIR/vmscope"
	@chmod +x "$$BINDIR/vmscope"

PACKAGES_deb := dpkg-dev xz-utils
PACKAGES_test-install = $(PACKAGES_deb) $(VM_PACKAGES) python3-pytest git luarocks pkgconf man-db zsh \
  lintian

deb: all
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/debian/vmscope \
	  >/dev/null
	@sh packaging/deb.sh $(BUILD) $(VERSION)

test-install: deb
	VMSCOPE_BUILD=$(abspath $(BUILD)) LUAJIT=$(LUAJIT) $(PYTEST) $(or $(TESTS),tests/install)
