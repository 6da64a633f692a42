# The Lua viewer is installed as it is written, so that its user can read and change it.
$(call copy,$(wildcard viewer/lua/*.lua viewer/lua/vmscope/*.lua),viewer/lua,share/lua/5.1)
