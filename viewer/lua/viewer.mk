# The Lua viewer is installed as it is written, so that its user can read and change it.
LUA_VIEWER := $(wildcard viewer/lua/*.lua viewer/lua/vmscope/*.lua)

all: $(LUA_VIEWER:viewer/lua/%=$(BUILD)/share/lua/5.1/%)

$(BUILD)/share/lua/5.1/%.lua: viewer/lua/%.lua
	@install -D -m 644 $< $@
