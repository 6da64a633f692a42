# Profiles dkjson, a JSON library in pure Lua, as Debian ships it.
DEMO_PROFILE := $(BUILD)/demo.vmscope

.PHONY: demo

demo: all
	LUA_PATH='/usr/share/lua/5.1/?.lua;;' $(COMMAND) run -o $(DEMO_PROFILE) -- $(LUAJIT) tests/programs/demo.lua
	$(COMMAND) report $(DEMO_PROFILE)
	$(COMMAND) annotate $(DEMO_PROFILE)
