-- vmscope: a sampling profiler that lives inside the VM. docs/lua.md is the manual.
--
--   local scope = require "vmscope"
--   local profile = scope.spy(work, ...)
--   print(profile)
--   print(profile:code()[1]:instructions())
--   profile:browse()
--
-- This file finds the other parts beside itself, or else where `require` would. It sets no global
-- and changes no search path. The JIT is off for every part, so the viewer compiles no trace.

jit.off(true, true)

local home = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"

local function is_beside(path)
  local file = home and io.open(home .. path)
  return file and file:close()
end

-- Reads a part for a later `require`. That is done at once, since the program may change directory.
local function preload(part)
  local name, path = "vmscope." .. part, "vmscope/" .. part .. ".lua"
  local loader = package.preload[name] or is_beside(path) and assert(loadfile(home .. path))
  for _, search in ipairs(package.loaders) do
    if type(loader) ~= "function" then loader = search(name) end
  end
  if type(loader) ~= "function" then return end
  pcall(jit.off, loader, true) -- it refuses a loader that is written in C
  package.preload[name] = loader
end

local CORE = "../../../lib/lua/5.1/vmscope/core.so"
if not package.preload["vmscope.core"] and is_beside(CORE) then
  package.preload["vmscope.core"] = assert(package.loadlib(home .. CORE, "luaopen_vmscope_core"))
end
preload "native"
local native = require "vmscope.native"

local PARTS = [[browser charts commands page panes profile program prompt query recording render
  rows screen terminal]]
local profiles, query, recordings, rows = native.unsampled(function()
  for part in PARTS:gmatch "%S+" do preload(part) end
  return require "vmscope.profile", require "vmscope.query", require "vmscope.recording",
    require "vmscope.rows"
end)()
local call, expect = native.call, native.expect

local scope = { open = profiles.open, connect = recordings.connect }

-- start, stop, clear, status, profile, save and browse: recording.lua describes them.
for name, method in pairs(recordings.methods) do
  scope[name] = function(...) return method(recordings.here, ...) end
end

---Announces generated code to other profilers, whether or not sampling is on. With none, ends that.
---@param ... string "jitdump", "perfmap" or "vtune"
function scope.publish(...)
  for i = 1, select("#", ...) do expect((select(i, ...)), "a format", "string") end
  call("publish", table.concat({ ... }, ","))
end

---The raw samples in the ring: address, time and thread.
function scope.samples()
  return rows.adopt(call "samples")
end

---The Lua stack at an address in generated code, innermost call first.
---@param address integer|ffi.cdata*
function scope.stack_at(address)
  return profiles.use_once(profiles.adopt(call "profile"), profiles.methods.stack_at, address)
end

---Lets other processes of this user attach to this one, and to its later forks.
function scope.listen()
  call "listen"
end

-- Wraps a function for the program to call. A colon would pass the module as the first argument.
local function public(name, work)
  return native.unsampled(function(...)
    if rawequal(..., scope) then native.fail("call it with a dot: scope.%s(...)", name) end
    return work(...)
  end)
end

for name, work in pairs(scope) do
  scope[name] = public(name, work)
end

local function is_callable(value)
  local meta = debug.getmetatable(value)
  return type(value) == "function" or meta and rawget(meta, "__call") ~= nil
end

-- Returns the spy, and the position of the function among the arguments.
local begin_spy = public("spy", function(...)
  local position = type((...)) == "table" and not is_callable((...)) and 2 or 1
  local work = select(position, ...)
  if not is_callable(work) then expect(work, "what to spy on", "function") end
  local handle = call("spy_begin", query.encode(position == 2 and (...) or nil))
  local spy = native.hold(handle, function() return profiles.adopt(call("spy_end", handle)) end)
  return spy, position
end)

local end_spy = native.unsampled(function(spy, ok, ...)
  if ok then return spy.release(), ... end
  pcall(function() profiles.methods.close(spy.release()) end)
  error((...), 0)
end)

---Profiles one call: `spy([options,] work, ...)`. The spy also ends if `work` raises an error, or
---if it yields and its coroutine is collected.
---@return table profile
---@return any ... what `work` returned
function scope.spy(...)
  local began, spy, position = pcall(begin_spy, ...)
  if not began then error(spy, 2) end
  return end_spy(spy, pcall(select(position, ...)))
end

---Tags the current coroutine's samples: `label(key, value)`. A nil value takes the tag off.
scope.label = native.label

---Your own views: `scope.views.NAME = function(profile) return rows end`.
scope.views = profiles.user_views

return scope
