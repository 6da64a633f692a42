# Profiles two pure-Lua libraries from Debian, and ends with their hottest machine code.
DEMO_PROFILE := $(BUILD)/demo.vmscope

.PHONY: demo

demo: export LUA_PATH = /usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua;;
demo: all
	$(COMMAND) run -o $(DEMO_PROFILE) -- $(LUAJIT) tests/programs/demo.lua
	$(COMMAND) report $(DEMO_PROFILE)
	$(COMMAND) annotate $(DEMO_PROFILE)
