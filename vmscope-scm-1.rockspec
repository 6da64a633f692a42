rockspec_format = "3.0"
package = "vmscope"
version = "scm-1"

-- `luarocks make`, in a clone, builds that clone and fetches nothing.
source = { url = "git+file://." }

description = {
  summary = "A sampling profiler for LuaJIT, from the whole program down to one instruction",
  labels = { "debug", "linux" },
}

supported_platforms = { "linux" }
dependencies = { "lua == 5.1" }

build = {
  type = "make",
  build_pass = false,
  install_target = "install-rock",
  install_variables = { PREFIX = "$(PREFIX)", LUADIR = "$(LUADIR)", BINDIR = "$(BINDIR)" },
  copy_directories = {},
}
