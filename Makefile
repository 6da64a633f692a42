# make         builds everything into $(BUILD), laid out as it is installed
# make demo    profiles a Lua program and shows its hottest machine code
# make test    runs the tests; LUAJIT=/path/to/luajit chooses the VM
# make test-current runs them in Debian 13, and on the newest VMs
# make install copies it to PREFIX (/usr/local); also uninstall, and deb for a Debian package
# make lint    runs the formatters' checks and the linters
# make bench   measures cost and speed
# make fuzz    fuzzes the readers of outside bytes
BUILD ?= build
LUAJIT ?= luajit
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include $(addprefix make/,packages.mk build.mk test.mk lint.mk fuzz.mk install.mk current.mk)
include $(wildcard vm-plugin/hosts/*/host.mk viewer/*/viewer.mk)

.PHONY: all clean $(LINTERS)
clean:
	rm -rf $(BUILD)
